"""The ways to make one copy: by each of libgdrapi's calls, and by a plain loop."""

import enum
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_gdrcopy.gdr import CopyFlags, Library
from pytest_gdrcopy.native import _plain
from pytest_gdrcopy.native.processor import Processor
from pytest_gdrcopy.results.figures import READ, WRITE


class Flaw(enum.IntEnum):
    """How a control is wrong on purpose, as native/_trial.h numbers them."""

    NONE = 0
    UNFENCED = 1
    IN_HALVES = 2
    WIDENED = 3
    TWICE = 4
    EARLY = 5
    BACKWARDS = 6


class History(enum.IntEnum):
    """The copies that come just before the one under test, as native/_routes.h numbers them."""

    NONE = 0
    POLLING = 2
    A_STREAM = 3
    THE_OPPOSITE = 4
    ELSEWHERE = 6


class Route(NamedTuple):
    name: str
    function: int
    flags: int = 0
    opposite: int = 0  # the same party's function for the other direction
    fence: int = 0  # gdr_copy_fence, which follows a write and precedes a read
    fence_flags: int = 0
    orders_reads: bool = False  # if not, the caller must fence between reading a flag and reading its data
    flaw: Flaw = Flaw.NONE
    then: int = 0  # a plain loop that follows each timed write with a flag, in the mapping's first word
    fence_between: bool = False  # ours, before that flag
    lone_width: int = 0  # of a read's only routine. Where that cannot start, each 8 bytes take a trip to the GPU

    def spoiled(self, flaw: Flaw) -> "Route":
        return self._replace(flaw=flaw, flags=self.flags & ~_plain.FENCED if flaw is Flaw.UNFENCED else self.flags)


def table_of(routes: Iterable[Route]) -> "array[int]":
    return array("Q", [word for route in routes for word in route[1:]])


def plain_loop(processor: Processor, call: str, mapping_type: str | None) -> Route:
    """On a device mapping the library may move no more than a word at a time, and so does the loop."""
    flags = _plain.FENCED | (_plain.IN_WORDS if mapping_type == "device" else 0)
    own, opposite = (processor.write, processor.read)[:: 1 if call == WRITE else -1]
    return Route("a plain loop", own, flags, opposite)


def default_calls(library: Library, call: str) -> list[Route]:
    """The old call, and the v2 call with the flags that make it the same."""
    names = [name for name in (call, f"{call}_v2") if library.has(name)]
    opposite = library.address_of(READ if call == WRITE else WRITE)
    return [Route(name, library.address_of(name), CopyFlags.DEFAULT, opposite) for name in names]


def routine_calls(library: Library, call: str, routines: Iterable[str]) -> list[Route]:
    """The v2 call, permitted each of these routines alone."""
    return calls_permitting(library, call, [[name] for name in routines])


def calls_permitting(library: Library, call: str, choices: Sequence[Sequence[str]]) -> list[Route]:
    """The v2 call, with each of these sets of routines."""
    widths = {"AVX2": 32, "AVX512": 64} if call == READ else {}
    return [
        v2._replace(
            name=f"{v2.name} by {' or '.join(names)}",
            flags=sum(CopyFlags[f"USE_{name}"] for name in names) | CopyFlags.WRITE_FENCE,
            lone_width=widths.get(names[0], 0) if len(names) == 1 else 0,
        )
        for v2 in default_calls(library, call)[1:]
        for names in choices
    ]


def fenced_calls(library: Library, call: str) -> list[Route]:
    """The default calls, and the other ways in which libgdrapi 2.7 orders a copy."""
    routes = default_calls(library, call)
    if len(routes) == 1 or not library.has("gdr_copy_fence"):
        return routes
    v2, fence = routes[1], CopyFlags.WRITE_FENCE if call == WRITE else CopyFlags.READ_FENCE
    other = int(fence if call == WRITE else fence | CopyFlags.DEFAULT)  # a write by no routine takes a path of its own
    unfenced = CopyFlags.DEFAULT & ~CopyFlags.WRITE_FENCE
    apart = v2._replace(flags=unfenced, fence=library.address_of("gdr_copy_fence"), orders_reads=True)
    return [
        *routes,
        v2._replace(name=f"{v2.name} with flags {other:#x}", flags=other, orders_reads=True),
        *(
            apart._replace(name=f"{v2.name} and gdr_copy_fence with flags {int(flags):#x}", fence_flags=flags)
            for flags in (fence, CopyFlags.WRITE_FENCE | CopyFlags.READ_FENCE)
        ),
    ]
