"""Whether a write ends in a fence, by what one more costs before the flag that follows: next to nothing, or a wait.

Whole cache lines leave the CPU unfenced too, and a flag overtakes them too seldom for a trial to be sure of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pytest

from pytest_gdrcopy.base.units import format_time
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.results.figures import WRITE

from .controls import Controls
from .passes import Circumstances, Stopwatch
from .routes import Flaw, Route
from .shapes import LINE, Shape

_BATCH, _READINGS = 8, 12
_LEAST_NS, _LEAST_SHARE = 40, 0.2  # how much the loop's fence must cost, and of its whole write, to stand out


class Costs(NamedTuple):
    """Of one more fence, in nanoseconds: after the route's write, and after a plain loop's with and without its own."""

    ours: float
    fenced: float
    unfenced: float

    @property
    def look_fenced(self) -> bool:
        return self.ours < (self.fenced + self.unfenced) / 2

    def __str__(self) -> str:
        ours, fenced, unfenced = (format_time(max(1, cost)) for cost in self)
        return (
            f"one more fence costs {ours} after it, {fenced} after a plain loop that has fenced, "
            f"and {unfenced} after one that has not"
        )


def wrongly_fenced(
    controls: Controls, mapping: Mapping, routes: Sequence[Route], shapes: Sequence[Shape], *, should_fence: bool
) -> str | None:
    """The evidence, if some route's write of some shape looks like the wrong one of the two loops, every time."""
    stopwatch = Stopwatch(controls.processor, WRITE, mapping, max(shapes).size, Circumstances(batch=_BATCH))
    shapes = [shape._replace(offset=shape.offset + LINE) for shape in shapes]  # apart from the flag's line
    loop = controls.plain(WRITE)
    loops = loop, loop.spoiled(Flaw.UNFENCED)

    def costs(routes: Sequence[Route], shapes: Sequence[Shape], passes: int) -> dict[tuple[Route, Shape], Costs]:
        """Only for the shapes at which the two loops can be told apart."""
        sides = [
            r._replace(then=loop.function, fence_between=more) for r in (*loops, *routes) for more in (False, True)
        ]
        found: dict[tuple[Route, Shape], Costs] = {}
        for shape, times in zip(shapes, stopwatch.time(sides, shapes, passes=passes), strict=True):
            least = [min(own) / _BATCH for own in times]
            fenced, unfenced, *ours = (more - less for less, more in zip(least[::2], least[1::2], strict=True))
            if unfenced - fenced >= max(_LEAST_NS, _LEAST_SHARE * least[0]):
                found |= {(route, shape): Costs(own, fenced, unfenced) for route, own in zip(routes, ours, strict=True)}
        return found

    if not (first := costs(routes, shapes, 2) or costs(routes, shapes, 8)):
        pytest.skip("needs a fence whose cost stands out in a plain loop")
    for (route, shape), cost in first.items():
        readings = [cost]
        for _ in range(4 * _READINGS):  # noise can keep a try from giving a reading
            if readings[-1].look_fenced == should_fence or len(readings) == _READINGS:
                break
            readings += costs([route], [shape], 8).values()
        if (last := readings[-1]).look_fenced != should_fence:
            evidence = f"{route.name} of {shape} {'does not end' if should_fence else 'ends'} in a fence: {last}"
            if len(readings) < _READINGS:
                pytest.skip(f"needs a quieter host to confirm that {evidence}")
            return evidence
    controls.notes.recorded = f"a fence's cost stood out at {len(first) // len(routes)} of {len(shapes)} shapes"
    return None
