"""Whether libgdrapi's copies keep up with a plain loop on the same mapping: at every shape, and all the time."""

import time
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from pytest_gdrcopy.base.units import KIB, format_time
from pytest_gdrcopy.gdr import CopyFlags, Mapping
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.figures import READ, WRITE

from .chance import beyond_chance
from .controls import Controls
from .cpus import move_to, usable_cpus
from .passes import USUAL, Circumstances, Stopwatch
from .routes import Route, default_calls
from .shapes import SMALL, Shape, describe, size_text
from .timing import FROM_CACHE_NS

SLOW_CODES = {WRITE: SpeedCode.SLOW_COPY_ROUTINE, READ: SpeedCode.SLOW_READS}
FACTOR = 2.5  # a healthy release may take two trips to the GPU where the loop takes one
_CACHED_ALLOWANCE_NS = 1000, 0.25  # for a call and a byte: the library may bypass a cache that serves the loop
_BATCH, _HEATS = 16, 3
_FIRST_COPY_NS = 20_000  # for code and page tables that a map has pushed out of the caches
_LONG_STALL_NS, _SHARE_OF_THE_TIME = 50_000, 0.1  # how much long stalls must add to count
_SHARE_OF_ALL, _SHARE_OF_SUSPECTS = 0.01, 0.25  # of the copies, how many must stall for short stalls to count
_LARGE_SECONDS, _SUSPECT_SECONDS, _MOST_SECONDS = 0.06, 0.002, 3
_MOST_SUSPECTS, _MOST_PAIRS, _MOST_LOOKS = 6, 64, 24


class Pairs(NamedTuple):
    """A summary of one shape's times: by one of the library's calls (ours), and by the plain loop."""

    number: int
    ours: float  # the medians
    loop: float
    slow_share: float  # of ours, how many were over the limit for the loop's upper quartile
    stalls: tuple[int, int]  # ours and the loop's that were over the limit for their own usual time
    long_stalls: tuple[int, int]
    longest: float  # of ours


class Stalls(NamedTuple):
    ours: int
    loops: int
    where: list[tuple[Shape, Pairs]]  # the shapes at which the library had more


class Race:
    """One direction on one mapping. A first look covers the shapes, and further ones whatever seemed slow."""

    def __init__(
        self,
        controls: Controls,
        call: str,
        mapping: Mapping,
        circumstances: Circumstances = USUAL,
        routes: Sequence[Route] = (),
    ) -> None:
        self._controls = controls
        self._new_stopwatch = partial(Stopwatch, controls.processor, call, mapping, mapping.size, circumstances)
        self._routes = [controls.plain(call), *(routes or default_calls(mapping.pin.connection.library, call))]
        self._allowance, self._allowance_a_byte = _allowance_ns(controls, mapping, circumstances.batch)

    def find_slowness(self, shapes: Sequence[Shape], seconds: float) -> str | None:
        """The evidence, if the library is too slow in each of a few heats, on other CPUs and with other host memory.

        A healthy library's reads can be slow for a spell that the loop, with its other instructions, does not feel.
        """
        cpus = usable_cpus()
        for heat in range(_HEATS):
            if heat:
                move_to(cpus[heat * len(cpus) // _HEATS])
            if not (evidence := self._heat(shapes, seconds)):
                break
        return evidence

    def _heat(self, shapes: Sequence[Shape], seconds: float) -> str | None:
        """Where large copies are very slow, the largest are left out."""
        self._stopwatch = self._new_stopwatch()
        self._times: dict[Shape, list[list[float]]] = {}
        self._pairs: dict[Route, dict[Shape, Pairs]] = {route: {} for route in self._routes[1:]}
        small = [shape for shape in shapes if shape.size <= SMALL]
        self._look(small, seconds)
        start, unhurried = time.thread_time(), self._controls.target.settings.level == "extended"
        for shape in (shape for shape in shapes if shape.size > SMALL):
            if time.thread_time() - start < _LARGE_SECONDS or unhurried or self._controls.processor.clock:
                self._look([shape], passes=2 if self._stopwatch.call == WRITE or shape.size <= 64 * KIB else 1)
        return next(filter(None, (self._look_closer(route, small, seconds) for route in self._pairs)), None)

    def __str__(self) -> str:
        every = [pairs for own in self._pairs.values() for pairs in own.values()]
        ratio = median(pairs.ours / pairs.loop for pairs in every)
        ours, loops = (sum(pairs.stalls[whose] for pairs in every) for whose in (0, 1))
        return (
            f"in {sum(pairs.number for pairs in every):,} copies of {len(self._times)} shapes up to "
            f"{size_text(max(self._times).size)}, libgdrapi took {ratio:.2f} times as long as a plain loop at the "
            f"median shape; {ours:,} stalled, and {loops:,} of the loop's"
        )

    def _look(self, shapes: Sequence[Shape], seconds: float = 0, passes: int = 2) -> dict[Shape, list[list[float]]]:
        """Time these shapes, add that to what is known of them, and return the new times alone."""
        found = self._stopwatch.time(self._routes, shapes, self._controls.budget(seconds), passes)
        for shape, new in zip(shapes, found, strict=True):
            earlier = self._times.get(shape)
            loop, *calls = self._times[shape] = list(map(sorted, map(list.__add__, earlier, new) if earlier else new))
            for own, ours in zip(self._pairs.values(), calls, strict=True):
                own[shape] = _summed_up(ours, loop, self._allowance_for(shape))
        return dict(zip(shapes, found, strict=True))

    def _allowance_for(self, shape: Shape) -> float:
        return self._allowance + shape.size * self._allowance_a_byte

    def _look_closer(self, route: Route, small: list[Shape], seconds: float) -> str | None:
        own, side, deadline = self._pairs[route], self._routes.index(route), time.monotonic() + _MOST_SECONDS
        afresh: list[tuple[Shape, Pairs]] = []  # without the times that made them suspects, which would bias the count
        for look in range(_MOST_LOOKS):
            slow = [shape for shape, pairs in own.items() if pairs.slow_share >= 15 / 16]
            overdue = time.monotonic() > deadline  # as when each copy takes a good part of a second
            if proven := [shape for shape in slow if own[shape].number >= _enough(shape, overdue)]:
                return self._always_slow(route, slow, proven)
            promising = False
            for among, least_share in (list(own.items()), _SHARE_OF_ALL), (afresh, _SHARE_OF_SUSPECTS):
                for stalls in _stalls_that_count(among, least_share):
                    if beyond_chance(stalls.ours, stalls.loops):
                        return _slow_at_times(route, stalls, sum(pairs.number for _, pairs in among))
                    promising |= stalls.ours - 2 * stalls.loops > 2 + 2 * look
            suspects = [shape for shape, pairs in own.items() if _is_suspect(shape, pairs)]
            suspects = sorted(suspects, key=lambda shape: (-own[shape].slow_share, shape))[:_MOST_SUSPECTS]
            if overdue or not (suspects or promising):
                break
            if not suspects:
                self._look(small, seconds)
                continue
            for shape, new in self._look(suspects, _SUSPECT_SECONDS).items():
                afresh.append((shape, _summed_up(sorted(new[side]), sorted(new[0]), self._allowance_for(shape))))
        return None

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


def _limit(usual: float, allowance: float) -> float:
    return max(FACTOR * usual, usual + allowance)


def _summed_up(ours: list[float], loop: list[float], allowance: float) -> Pairs:
    """Both lists are sorted. A stall is measured against its own side's usual time, so that jitter favours neither."""
    n = len(ours)
    limit, loops_limit = _limit(loop[3 * n // 4], allowance), _limit(loop[n // 16], allowance)
    our_limit = max(_limit(ours[n // 16], allowance), loops_limit)
    return Pairs(
        n,
        ours[n // 2],
        loop[n // 2],
        1 - bisect(ours, limit) / n,
        (n - bisect(ours, our_limit), n - bisect(loop, loops_limit)),
        (n - bisect(ours, our_limit + _LONG_STALL_NS), n - bisect(loop, loops_limit + _LONG_STALL_NS)),
        ours[-1],
    )


def _enough(shape: Shape, overdue: bool) -> int:
    return 3 if overdue else 32 if shape.size <= SMALL else 16


def _is_suspect(shape: Shape, pairs: Pairs) -> bool:
    """Among hundreds of small shapes, noise hits many once."""
    least = 1 / 2 if shape.size <= SMALL and pairs.number < 8 else 1 / 4
    return pairs.slow_share > least and pairs.number < _MOST_PAIRS


def _stalls_that_count(among: list[tuple[Shape, Pairs]], least_share: float) -> Iterator[Stalls]:
    """The long ones and then all, as interrupts cause many short stalls that would hide a few long ones.

    Stalls that cost a job next to nothing do not count, whoever has more of them.
    """
    long = _stalls(among, [pairs.long_stalls for _, pairs in among])
    small_copies_ns = sum(pairs.number * pairs.ours for shape, pairs in among if shape.size <= SMALL)
    if sum(pairs.long_stalls[0] * pairs.longest for _, pairs in among) >= _SHARE_OF_THE_TIME * small_copies_ns:
        yield long
    every = _stalls(among, [pairs.stalls for _, pairs in among])
    if every.ours >= least_share * sum(pairs.number for _, pairs in among):
        yield every


def _stalls(among: list[tuple[Shape, Pairs]], counts: list[tuple[int, int]]) -> Stalls:
    where = [each for each, (ours, loops) in zip(among, counts, strict=True) if ours > loops]
    return Stalls(sum(ours for ours, _ in counts), sum(loops for _, loops in counts), where)


def _slow_at_times(route: Route, stalls: Stalls, copies: int) -> str:
    lost = median(pairs.longest - pairs.loop for _, pairs in stalls.where)
    sizes = " to ".join(dict.fromkeys(size_text(end(stalls.where)[0].size) for end in (min, max)))
    return (
        f"{route.name} is slow at times: of {copies:,} copies, {stalls.ours:,} took over {FACTOR:g} times their usual "
        f"time, and {stalls.loops:,} of a plain loop's between them did. They were of {sizes}, and typically took "
        f"{format_time(lost)} more"
    )


def _allowance_ns(controls: Controls, mapping: Mapping, batch: int) -> tuple[float, float]:
    """A small write costs too little for a ratio to mean anything, so it may take half a read more than the loop.

    In a batch, whose time is steadier, each may take a fifth: the whole of a healthy write costs less.
    """
    ((reads,),) = Stopwatch(controls.processor, READ, mapping, 8).time([controls.plain(READ)], [Shape(8)], 0, 15)
    if min(reads) > FROM_CACHE_NS:
        return median(reads) * max(1 / 2, batch / 5), 0
    return batch * _CACHED_ALLOWANCE_NS[0], batch * _CACHED_ALLOWANCE_NS[1]


def slow_back_to_back(controls: Controls, mapping: Mapping) -> str | None:
    shapes = [Shape(size, offset) for size in (4, 8, 16, 64, 200) for offset in (0, 264)]
    evidence = Race(controls, WRITE, mapping, Circumstances(batch=_BATCH)).find_slowness(shapes, 0.001)
    return evidence and f"timed {_BATCH} at a time, {evidence}"


def slow_first_copy(controls: Controls, route: Route, call: str, mapping: Mapping) -> str | None:
    """Time the library's first copy on a new mapping, after the loop's, which takes any page fault."""
    stopwatch, shape = Stopwatch(controls.processor, call, mapping, 256), Shape(256)
    ((loop, ours),) = stopwatch.time([controls.plain(call), route], [shape], passes=2)
    if ours[0] <= FACTOR * max(loop[1], ours[1]) + _FIRST_COPY_NS:
        return None
    return (
        f"the first {route.name} of {shape.size} B took {format_time(ours[0])}, and the second {format_time(ours[1])}"
    )
