"""A trial, its counts, and when they show that libgdrapi does worse than a plain loop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_gdrcopy.cuda.kernels import Kind

from .chance import beyond_chance
from .routes import Flaw, Route
from .shapes import Shape, describe

_WEAK_FENCE, _BACKWARDS = 0.02, 0.25  # of the copies
_FAR_MORE_OFTEN = 20


class Trial(NamedTuple):
    kind: Kind
    call: str
    wrong: str  # what a copy that goes wrong does: it completes "3 of 1,000 copies ..."
    flaw: Flaw  # of the control
    control: str  # that flaw in words
    control_shapes: Sequence[Shape] = (Shape(8, 4096),)
    in_one_copy: bool = False  # the flag is at one end of the copy, and the data is its far half
    in_a_ring: bool = False  # each read follows those of the slots before it

    @property
    def is_timed(self) -> bool:
        """Noise alone makes a copy late now and then. In the other trials, a sound platform shows nothing at all."""
        return self.kind is Kind.ARRIVAL

    @property
    def is_a_burst(self) -> bool:
        """The CPU copies again and again while the kernel works on the same memory."""
        return self.kind in (Kind.NEIGHBOURS, Kind.WORD_WRITES, Kind.WORD_READS)


@dataclass
class Count:
    copies: int = 0
    wrong: Counter[Shape] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.wrong.total()

    def add(self, other: "Count") -> None:
        self.copies += other.copies
        self.wrong += other.wrong

    def __str__(self) -> str:
        return f"{self.total:,} of {self.copies:,}"


@dataclass
class Tally:
    trial: Trial
    plain: Count = field(default_factory=Count)
    library: dict[Route, Count] = field(default_factory=dict)
    control: Count = field(default_factory=Count)
    unexplained: int = 0  # harm that the kernel saw amid the copies of all routes, and that none of them repeated
    tried: set[Shape] = field(default_factory=set)
    worse: str | None = None  # the evidence that one of the library's calls does worse than the plain loop

    def __str__(self) -> str:
        ours = Count()
        for count in self.library.values():
            ours.add(count)
        blind = "" if self.control.total else ", so that flaw would not show here"
        more = f"{self.unexplained:,} more did that neither repeated; " if self.unexplained else ""
        return (
            f"{ours} copies by libgdrapi {self.trial.wrong}, and {self.plain} by a plain loop; {more}"
            f"{self.control} did by a loop {self.trial.control}{blind}"
        )

    def excuses(self, route: Route, ours: Count, plain: Count) -> bool:
        """On x86-64 the library's read fence is lfence, which can leave a line that was read ahead in a load buffer.

        Within one copy nothing is fenced, so only a copy that runs the other way counts.
        """
        if self.trial.in_one_copy:
            return self._its_own(ours, plain).total() < _BACKWARDS * ours.copies
        return self.trial.kind is Kind.READ_ORDER and route.orders_reads and ours.total < _WEAK_FENCE * ours.copies

    def suspects(self, ours: Count, plain: Count) -> Counter[Shape]:
        return (self._its_own(ours, plain) or ours.wrong) - plain.wrong

    def _its_own(self, ours: Count, plain: Count) -> Counter[Shape]:
        """What went wrong, but for the sizes at which the CPU also reorders the parts of the loop's copy."""
        by_size: Counter[int] = Counter()
        for shape, count in (self.plain.wrong | plain.wrong).items() if self.trial.in_one_copy else ():
            by_size[shape.size] += count
        return Counter({shape: n for shape, n in ours.wrong.items() if n > _FAR_MORE_OFTEN * by_size[shape.size]})

    def convict(self, route: Route, ours: Count, plain: Count) -> None:
        """Set `worse` if these counts, which may cover only a few shapes, differ by more than chance."""
        deviations = 4 if self.trial.is_timed else 3
        if not self.excuses(route, ours, plain) and beyond_chance(ours.total, plain.total, deviations):
            wrong = self.library[route].wrong - self.plain.wrong or ours.wrong
            most = max(wrong.values())
            often = [shape for shape, count in wrong.items() if count > 1 or most < 4]
            self.worse = self.worse or (
                f"{ours} copies by {route.name} {self.trial.wrong}, and {plain} by a plain loop: "
                f"{describe(often, self.tried)}"
            )
