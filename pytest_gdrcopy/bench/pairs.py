"""What the times of a library's call and of the plain loop, taken in turns, say about each other."""

from bisect import bisect
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from pytest_gdrcopy.base.units import format_time

from .shapes import SMALL, Shape, size_text

FACTOR = 2.5  # a healthy release may take two trips to the GPU where the loop takes one
SHARE_OF_THE_TIME = 0.1  # how much long stalls must add to count
_LONG_STALL_NS = 50_000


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
    copies: int  # of each side, stalled or not
    ours: int
    loops: int
    where: list[tuple[Shape, Pairs]]  # the shapes at which the library had more

    def __str__(self) -> str:
        lost = median(pairs.longest - pairs.loop for _, pairs in self.where)
        sizes = " to ".join(dict.fromkeys(size_text(end(self.where)[0].size) for end in (min, max)))
        return (
            f"of {self.copies:,} copies, {self.ours:,} took over {FACTOR:g} times their usual time, and "
            f"{self.loops:,} of a plain loop's between them did. They were of {sizes}, and typically took "
            f"{format_time(lost)} more"
        )


def summed_up(ours: list[float], loop: list[float], allowance: float) -> Pairs:
    """Both lists are sorted. A stall is measured against its own side's usual time, so that jitter favours neither."""
    n = len(ours)
    if max(ours[-1], loop[-1]) <= _limit(loop[0], allowance):  # as at most shapes: no time is near any limit
        return Pairs(n, ours[n // 2], loop[n // 2], 0, (0, 0), (0, 0), ours[-1])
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


def _limit(usual: float, allowance: float) -> float:
    return max(FACTOR * usual, usual + allowance)


def lost_in_long_stalls(among: list[tuple[Shape, Pairs]]) -> float:
    """As a share of the small copies' usual time. Each of the loop's excuses two of the library's."""
    ours, loops = (sum(pairs.long_stalls[whose] for _, pairs in among) for whose in (0, 1))
    if ours <= 2 * loops:
        return 0
    lost = sum(pairs.long_stalls[0] * pairs.longest for _, pairs in among) * (1 - 2 * loops / ours)
    return lost / max(1, sum(pairs.number * pairs.ours for shape, pairs in among if shape.size <= SMALL))


def stalls_that_count(among: list[tuple[Shape, Pairs]], least_share: float) -> Iterator[Stalls]:
    """The long ones and then all, as interrupts cause many short stalls that would hide a few long ones.

    Stalls that cost a job next to nothing do not count, whoever has more of them.
    """
    copies = sum(pairs.number for _, pairs in among)
    stalled = [(shape, pairs) for shape, pairs in among if pairs.stalls != (0, 0)]

    def total(counts: list[tuple[int, int]]) -> Stalls:
        where = [each for each, (ours, loops) in zip(stalled, counts, strict=True) if ours > loops]
        return Stalls(copies, sum(ours for ours, _ in counts), sum(loops for _, loops in counts), where)

    if lost_in_long_stalls(among) >= SHARE_OF_THE_TIME:
        yield total([pairs.long_stalls for _, pairs in stalled])
    every = total([pairs.stalls for _, pairs in stalled])
    if every.ours >= least_share * copies:
        yield every
