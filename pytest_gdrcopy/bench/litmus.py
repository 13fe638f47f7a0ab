"""Tiny trials beside a running kernel, many times over: by libgdrapi, by a plain loop, and by one that is wrong."""

from collections.abc import Callable, Sequence
from functools import partial
from random import choice
from typing import NamedTuple

from pytest_gdrcopy.gdr import CopyFlags, Library, Mapping
from pytest_gdrcopy.results.figures import WRITE

from .controls import Controls
from .cpus import move_to, on_a_new_thread, usable_cpus
from .litmus_kernel import CountTrials, Flag, Launch, LitmusKernel
from .passes import Circumstances, Stopwatch
from .routes import Flaw, History, Route, default_calls, fenced_calls, routine_calls
from .shapes import LINE, Shape
from .tally import Count, Tally

_UNUSUAL = "with zeros, on a new thread beside another, and on a mapping that was made anew and outlived others"
_CONTROL_SECONDS = *[0.0003] * 4, 0.001, 0.003  # it goes on until its flaw has shown
_MOST_SUSPECTS, _MOST_LOOKS, _LOOK_SECONDS = 4, 100, 0.004


class Round(NamedTuple):
    busy: bool = False  # we keep the GPU busy
    unusual: bool = False  # see _UNUSUAL

    @property
    def is_a_sample(self) -> bool:
        """It may take fewer shapes and routes, as the first round has given them all to an idle GPU."""
        return self.unusual and not self.busy


class Litmus:
    """One trial, whose rounds all add to one tally."""

    def __init__(self, controls: Controls, tally: Tally) -> None:
        self._controls, self._kernel, self._tally = controls, LitmusKernel(controls), tally
        self._loop = controls.plain(tally.trial.call)

    def run(
        self, mapping: Mapping, shapes: Sequence[Shape], seconds: float, flags: Sequence[Flag | None], round_: Round
    ) -> None:
        tally, trial = self._tally, self._tally.trial
        routes, every = self._routes(mapping.pin.connection.library, round_), [*shapes, *trial.control_shapes]
        tally.tried.update(shapes)
        with self._kernel.running(Launch(trial, mapping, every, flags, routes, round_.unusual, round_.busy)) as count:
            if round_ == Round():
                self._show_the_flaw(count, range(len(shapes), len(every)))
            compare = partial(self._compare, count, routes, shapes, seconds)
            if round_.unusual:
                on_a_new_thread(compare, self._company(mapping))
                tally.worse = tally.worse and f"{tally.worse}. That was {_UNUSUAL}"
            else:
                compare()
        tally.unexplained = self._kernel.unexplained

    def _company(self, mapping: Mapping) -> Callable[[], object] | None:
        """Small writes at the mapping's end. A read between each two keeps them from filling the link's queue."""
        if self._controls.processor.clock or len(usable_cpus()) < 2:
            return None
        stopwatch = Stopwatch(self._controls.processor, WRITE, mapping, LINE, Circumstances(History.THE_OPPOSITE))
        routes = default_calls(mapping.pin.connection.library, WRITE)
        return partial(stopwatch.time, routes, [Shape(24, mapping.size - LINE)], passes=60)

    def _routes(self, library: Library, round_: Round) -> list[Route]:
        call = self._tally.trial.call
        every = fenced_calls(library, call)
        fences = [route for route in every if route.fence]
        routes = default_calls(library, call) if round_.is_a_sample else [r for r in every if r not in fences[1:]]
        if round_.unusual or self._controls.is_quick:  # the quick level has no other round
            routes += self._other_fences(fences)
        return routes + routine_calls(library, call, self._controls.routines(call) if round_.unusual else [])

    def _other_fences(self, fences: list[Route]) -> list[Route]:
        """These differ from the first only in gdr_copy_fence, which is told nothing of the copy and moves no word."""
        trial = self._tally.trial
        if trial.is_a_burst or not fences:
            return []
        if trial.flaw is not Flaw.UNFENCED:
            return fences[1:]
        stores = self._loop.spoiled(Flaw.UNFENCED)._replace(name="plain stores and gdr_copy_fence", flaw=Flaw.NONE)
        return [*fences[1:], stores._replace(fence=fences[0].fence, fence_flags=CopyFlags.WRITE_FENCE)]

    def _show_the_flaw(self, count: CountTrials, chosen: Sequence[int]) -> None:
        """A core that shares its buffers with a busy neighbour holds few writes back, so the trial moves on from it."""
        trial, cpus = self._tally.trial, usable_cpus()
        for number, seconds in enumerate(_CONTROL_SECONDS):
            if number:
                move_to(choice(cpus))
            (found,) = count([self._loop.spoiled(trial.flaw)], chosen, seconds)
            self._tally.control.add(found)
            if found.total > (found.copies / 2 if trial.is_timed else 0):
                return

    def _compare(self, count: CountTrials, routes: Sequence[Route], shapes: Sequence[Shape], seconds: float) -> None:
        tally = self._tally
        by_the_loop, *counts = count([self._loop, *routes], range(len(shapes)), seconds)
        tally.plain.add(by_the_loop)
        for route, ours in zip(routes, counts, strict=True):
            tally.library.setdefault(route, Count()).add(ours)
            tally.convict(route, tally.library[route], tally.plain)
        for route, ours in zip(routes, counts, strict=True):
            if suspects := dict(tally.suspects(ours, by_the_loop).most_common(_MOST_SUSPECTS)):
                self._look_closer(count, route, [at for at, shape in enumerate(shapes) if shape in suspects])

    def _look_closer(self, count: CountTrials, route: Route, chosen: Sequence[int]) -> None:
        """A fault may show at few shapes, or seldom. Those are tried afresh for as long as it keeps showing."""
        tally, plain, ours = self._tally, Count(), Count()
        for look in range(_MOST_LOOKS):
            if tally.excuses(route, ours, plain):
                break
            if tally.worse or ours.total - 2 * plain.total < look // (2 if tally.trial.is_timed else 16):
                break
            for own, new in zip((plain, ours), count([self._loop, route], chosen, _LOOK_SECONDS), strict=True):
                own.add(new)
            tally.convict(route, ours, plain)
        tally.plain.add(plain)
        tally.library[route].add(ours)
