"""One comparison of libgdrapi with a plain loop: which shapes seem slow, and whether they are."""

import itertools
import time
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from pytest_gdrcopy.base.units import KIB, MIB, format_time
from pytest_gdrcopy.gdr import CopyFlags
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.figures import READ, WRITE

from .chance import beyond_chance
from .controls import Controls
from .pairs import SHARE_OF_THE_TIME, Pairs, lost_in_long_stalls, stalls_that_count, summed_up
from .passes import Stopwatch
from .routes import Route
from .shapes import SMALL, Shape, describe, size_text

SLOW_CODES = {WRITE: SpeedCode.SLOW_COPY_ROUTINE, READ: SpeedCode.SLOW_READS}
PASSES = 2
_BRIEF = {WRITE: MIB, READ: 64 * KIB}  # each takes some 70 us
_SHARE_OF_ALL, _SHARE_OF_SUSPECTS = 0.01, 0.25  # of the copies, how many must stall for short stalls to count
_LARGE_SECONDS, _SUSPECT_SECONDS, _CONFIRMING_SECONDS, _MOST_SECONDS = 0.06, 0.002, 0.03, 3
_MOST_SUSPECTS, _MOST_PAIRS, _MOST_LOOKS, _MOST_TO_CONFIRM = 6, 64, 24, 4096


class Allowance(NamedTuple):
    """How many nanoseconds more than the loop a copy may take, whatever the ratio."""

    a_copy: float
    a_byte: float = 0

    def at(self, shape: Shape) -> float:
        return self.a_copy + shape.size * self.a_byte


class Heat:
    """One comparison with the loop, which is the first route. It covers the shapes, and then whatever seemed slow."""

    def __init__(self, controls: Controls, stopwatch: Stopwatch, routes: Sequence[Route], allowance: Allowance) -> None:
        self._controls, self._stopwatch, self._routes, self._allowance = controls, stopwatch, routes, allowance
        self._times: dict[Shape, list[list[float]]] = {}
        self._pairs: dict[Route, dict[Shape, Pairs]] = {route: {} for route in routes[1:]}
        self._repeating = 0.0  # the seconds spent on following up stalls, which serve all routes
        self.slowness: str | None = None  # the evidence

    def run(self, shapes: Sequence[Shape], seconds: float, passes: int) -> None:
        """Where large copies are very slow, the largest are left out."""
        if small := [shape for shape in shapes if shape.size <= SMALL]:
            self._look(small, seconds, passes)
        start, unhurried = time.thread_time(), self._controls.target.settings.level == "extended"
        for shape in (shape for shape in shapes if shape.size > SMALL):
            if time.thread_time() - start < _LARGE_SECONDS or unhurried or self._controls.processor.clock:
                self._glance_at(shape)
        self.slowness = next(filter(None, (self._look_closer(route, small, seconds) for route in self._pairs)), None)

    def passes_to_confirm(self) -> int:
        """For the next heat. What is rare, or comes in spells, must have time to show again."""
        small = [pairs for own in self._pairs.values() for shape, pairs in own.items() if shape.size <= SMALL]
        if not small:
            return PASSES
        in_time = self._controls.budget(_CONFIRMING_SECONDS) * 1e9 / sum(pairs.ours for pairs in small)
        return max(PASSES, min(pairs.number for pairs in small) // 2, min(_MOST_TO_CONFIRM, int(in_time)))

    def assert_kept_up(self, when: str = "") -> None:
        __tracebackhide__ = True
        if self.slowness:
            self._controls.blame(SLOW_CODES[self._stopwatch.call], ", ".join(filter(None, [when, self.slowness])))

    def __str__(self) -> str:
        every = [pairs for own in self._pairs.values() for pairs in own.values()]
        ratio = median(pairs.ours / pairs.loop for pairs in every)
        ours, loops = (sum(pairs.stalls[whose] for pairs in every) for whose in (0, 1))
        return (
            f"in {sum(pairs.number for pairs in every):,} copies of {len(self._times)} shapes up to "
            f"{size_text(max(self._times).size)}, libgdrapi took {ratio:.2f} times as long as a plain loop at the "
            f"median shape; {ours:,} stalled, and {loops:,} of the loop's"
        )

    def _glance_at(self, shape: Shape) -> None:
        """One pass will do for a copy that outlasts an interrupt. The loop's long reads all go at one rate."""
        call, time_ = self._stopwatch.call, self._stopwatch.time
        if shape.size <= _BRIEF[call]:
            self._look([shape])
        elif call == WRITE:
            self._note(shape, *time_(self._routes, [shape]))
        else:
            ((loop,),) = time_(self._routes[:1], [shape._replace(size=_BRIEF[READ])], passes=2)
            self._note(shape, [[min(loop) * shape.size / _BRIEF[READ]], *time_(self._routes[1:], [shape])[0]])

    def _look(
        self, shapes: Sequence[Shape], seconds: float = 0, passes: int = PASSES
    ) -> dict[Shape, list[list[float]]]:
        """Time these shapes, add that to what is known of them, and return the new times alone."""
        found = self._stopwatch.time(self._routes, shapes, self._controls.budget(seconds), passes)
        for shape, new in zip(shapes, found, strict=True):
            self._note(shape, new)
        return dict(zip(shapes, found, strict=True))

    def _note(self, shape: Shape, new: list[list[float]]) -> None:
        earlier, allowance = self._times.get(shape), self._allowance.at(shape)
        loop, *calls = self._times[shape] = list(map(sorted, map(list.__add__, earlier, new) if earlier else new))
        for own, ours in zip(self._pairs.values(), calls, strict=True):
            own[shape] = summed_up(ours, loop, allowance)

    def _look_closer(self, route: Route, small: list[Shape], seconds: float) -> str | None:
        own, side, deadline = self._pairs[route], self._routes.index(route), time.monotonic() + _MOST_SECONDS
        afresh: list[tuple[Shape, Pairs]] = []  # without the times that made them suspects, which would bias the count
        repeats, tried_afresh = 0, Counter[Shape]()
        for look in itertools.count():
            slow = [shape for shape, pairs in own.items() if pairs.slow_share >= 15 / 16]
            overdue = time.monotonic() > deadline  # as when each copy takes a good part of a second
            if proven := [shape for shape in slow if own[shape].number >= _enough(shape, overdue)]:
                return self._always_slow(route, slow, proven)
            # A rare stall shows once or twice at first. It is followed up for as long as its cost does not fade.
            promising = self._cost_of_long_stalls(route) >= SHARE_OF_THE_TIME * min(1, (1 + repeats) / 4)
            for among, least_share in (list(own.items()), _SHARE_OF_ALL), (afresh, _SHARE_OF_SUSPECTS):
                for stalls in stalls_that_count(among, least_share):
                    if beyond_chance(stalls.ours, stalls.loops):
                        return f"{route.name} is slow at times: {stalls}"
                    promising |= stalls.ours - 2 * stalls.loops > 2 + 2 * look
            suspects = [shape for shape, pairs in own.items() if look < _MOST_LOOKS and _is_suspect(shape, pairs)]
            suspects = [shape for shape in suspects if tried_afresh[shape] < _MOST_PAIRS]
            suspects = sorted(suspects, key=lambda shape: (-own[shape].slow_share, shape))[:_MOST_SUSPECTS]
            if overdue or not (suspects or (promising and small and self._repeating < _MOST_SECONDS)):
                break
            if not suspects:
                start, repeats = time.monotonic(), repeats + 1
                self._look(small, max(seconds, _SUSPECT_SECONDS))
                self._repeating += time.monotonic() - start
                continue
            for shape, new in self._look(suspects, _SUSPECT_SECONDS).items():
                afresh.append((shape, summed_up(sorted(new[side]), sorted(new[0]), self._allowance.at(shape))))
                tried_afresh[shape] += len(new[side])
        return None

    def _cost_of_long_stalls(self, route: Route) -> float:
        """Among many routes, each has so little time that any preemption would seem a large share of it."""
        own = lost_in_long_stalls(list(self._pairs[route].items()))
        return own and min(own, lost_in_long_stalls([each for by in self._pairs.values() for each in by.items()]))

    def _always_slow(self, route: Route, slow: list[Shape], proven: list[Shape]) -> str:
        own = self._pairs[route]
        worst = max(proven, key=lambda shape: own[shape].ours / own[shape].loop)
        pairs = own[worst]
        return (
            f"{route.name} is slow {describe(slow, own)}{self._routine_for(route, max(slow))}. {worst} takes "
            f"{format_time(pairs.ours)}, which is {pairs.ours / pairs.loop:.1f} times a plain loop's "
            f"{format_time(pairs.loop)}"
        )

    def _routine_for(self, route: Route, shape: Shape) -> str:
        if route.flags != CopyFlags.DEFAULT:
            return ""
        library, direction = self._controls.target.node.library, "write" if self._stopwatch.call == WRITE else "read"
        known = library.routines if library and self._controls.target.flavor.mapping_type == "wc" else {}
        names = (known.get(f"{direction} {width}") for width in (64, 32, 16) if width <= shape.size)
        return next((f" ({name})" for name in names if name), "")


def _enough(shape: Shape, overdue: bool) -> int:
    return 3 if overdue else 32 if shape.size <= SMALL else 16


def _is_suspect(shape: Shape, pairs: Pairs) -> bool:
    """Among hundreds of small shapes, noise hits many once."""
    least = 1 / 2 if shape.size <= SMALL and pairs.number < 8 else 1 / 4
    return pairs.slow_share > least
