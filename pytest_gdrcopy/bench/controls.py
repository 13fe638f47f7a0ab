"""When a time may be blamed on GDRCopy: only if the same loop on host memory, in the same run, did much better."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from pytest_gdrcopy.results.figures import READ, WRITE
from pytest_gdrcopy.units import mib_per_second

from .timing import Loop, sample

# MiB/s. The slowest published figures are seven times these. An uncached mapping, or loads that do not stream, are
# several times below.
FLOORS = {WRITE: 1024, READ: 50}
# Real CPUs copy cached memory at 20 GiB/s and more. An emulated one is about as slow on both.
CONTROL_LEAD = 16
_LATE_FACTOR, _LATE_FROM_NS = 3, 4000
_LEAST_LATE_SHARE = 0.002


def best_rate(loop: Loop, size: int, seconds: float) -> float:
    """In MiB/s, by the fastest call: other jobs can slow many calls, but hardly every one."""
    return mib_per_second(size, min(sample(loop, seconds, least=3)))


class Lateness(NamedTuple):
    """Round trips through the mapping, each against the next one through host memory."""

    pairs: int
    late: int  # pairs in which the trip through the mapping took several times as long
    control_late: int
    median_ns: float
    control_median_ns: float
    slowest_ns: float

    @classmethod
    def of(cls, trips: Sequence[float], control: Sequence[float]) -> "Lateness":
        pairs = list(zip(trips, control, strict=False))
        late = sum(ours > max(_LATE_FROM_NS, _LATE_FACTOR * other) for ours, other in pairs)
        control_late = sum(other > max(_LATE_FROM_NS, _LATE_FACTOR * ours) for ours, other in pairs)
        return cls(len(pairs), late, control_late, statistics.median(trips), statistics.median(control), max(trips))

    @property
    def beyond_chance(self) -> bool:
        """Interrupts and other jobs hit both kinds of trip. This allows two to one, and four standard deviations."""
        excess = self.late - 2 * self.control_late
        return excess >= max(4 * math.sqrt(self.late + self.control_late), _LEAST_LATE_SHARE * self.pairs)
