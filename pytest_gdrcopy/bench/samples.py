"""What a measurement's samples come to: the median, the tail, and the uncertainty."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_RANKS = 201  # an odd number keeps the median


@dataclass(frozen=True)
class Timing:
    typical: list[float]  # ns a call, sorted: each the mean of a bucket
    singles: list[float]  # ns, sorted: single calls, each with the cost of reading the clock
    clock_ns: float = 0  # how much of a typical sample is the cost of reading the clock
    rounds: Sequence["Timing"] = ()

    @classmethod
    def of_single_calls(cls, samples: list[float], clock_ns: float = 0) -> "Timing":
        ordered = sorted(samples)
        return cls(ordered, ordered, clock_ns)

    @classmethod
    def of_rounds(cls, rounds: Sequence["Timing"], fastest: int | None = None) -> "Timing":
        """Each round weighs the same in the median, or each of the `fastest` does. The tail is that of all."""
        kept = sorted(rounds, key=lambda each: each.median)[:fastest]
        singles = sorted(sample for each in rounds for sample in each.singles)
        if len(kept) == 1:
            return cls(kept[0].typical, singles, kept[0].clock_ns)
        typical = sorted(sample for each in kept for sample in _at_even_ranks(each.typical, _RANKS))
        return cls(typical, singles, max(each.clock_ns for each in kept), kept)

    @classmethod
    def side_by_side(cls, threads: Sequence["Timing"]) -> "Timing":
        """The time from one call to the next when these threads work at once, so that their rates add up."""

        def combined(samples: list[list[float]]) -> list[float]:
            ranks = zip(*(_at_even_ranks(own, _RANKS) for own in samples), strict=True)
            return [1 / sum(1 / time for time in times) for times in ranks]

        return cls(combined([each.typical for each in threads]), combined([each.singles for each in threads]))

    @property
    def median(self) -> float:
        return statistics.median(self.typical)

    @property
    def uncertainty(self) -> float:
        """How far from the median the rounds lie, without the fastest and the slowest eighth of them.

        A single round has only its samples to go by.
        """
        parts, median = sorted(each.median for each in self.rounds) or self.typical, self.median
        outliers = len(parts) // 8
        return max(median - parts[outliers], parts[-1 - outliers] - median) + self.clock_ns

    def thinned(self) -> list[float]:
        """The minimum, the median and the quartiles stay the same, for pytest-benchmark."""
        return self.typical if len(self.typical) <= _RANKS else _at_even_ranks(self.typical, _RANKS)

    def statistics(self) -> dict[str, Any]:
        return {
            "min_ns": round(self.typical[0], 3),
            "median_ns": round(self.median, 3),
            "p99_ns": round(max(self.median, self.singles[math.ceil(0.99 * len(self.singles)) - 1]), 3),
            "max_ns": round(max(self.singles[-1], self.typical[-1]), 3),
            "uncertainty_ns": round(self.uncertainty, 3),
            "samples": sum(len(each.typical) for each in self.rounds or [self]),
        }


def _at_even_ranks(ordered: list[float], count: int) -> list[float]:
    last = len(ordered) - 1
    return [ordered[round(last * rank / (count - 1))] for rank in range(count)]
