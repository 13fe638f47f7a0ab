"""Whether writes through a mapping reach a kernel late more often than chance allows, beside ones in host memory."""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from .timing import Loop, sample

_LATE_FACTOR = 3
# Interrupts make some trips a little late, which could hide a few that are very late. So each degree is counted.
_LATE_FROM_NS = 4_000, 16_000, 64_000
# A real round trip takes 2 to 4 us. On an emulated CPU the library's own code can cost as much as several.
_SLOW_CONTROL_NS, _SLOW_FACTOR = 16_000, 16
_MOST_EXCUSED_NS = 2_000_000  # no call costs that much, however slow a starved CPU makes the control
_LEAST_LATE_SHARE = 0.002
_BLOCK_SECONDS, _BLOCK_PAIRS = 0.005, 8
_LEAST_PAIRS = 32
_CONTROL_NS, _LONGEST_NS = 15e6, 3e9


class Lateness(NamedTuple):
    """Of pairs of round trips, how often one took several times as long as the other, and over `from_ns`."""

    from_ns: int
    pairs: int
    late: int  # through the mapping
    control_late: int  # through host memory

    @property
    def beyond_chance(self) -> bool:
        """Interrupts and other jobs hit both kinds of trip. This allows two to one, and four standard deviations."""
        excess = self.late - 2 * self.control_late
        return excess >= max(1, 4 * math.sqrt(self.late + self.control_late), _LEAST_LATE_SHARE * self.pairs)


@dataclass
class PairedTrips:
    """Round trips through host memory and through a mapping, by turns, so that both meet the same disturbances."""

    control: list[float] = field(default_factory=list)
    ours: list[float] = field(default_factory=list)
    _uneven: list[tuple[float, float]] = field(default_factory=list)

    @classmethod
    def taken(cls, pairs: Loop) -> "PairedTrips":
        """The budget is the control's time, so that a few very late writes cannot use it up before they count."""
        found = cls()
        while not found.lateness().beyond_chance and sum(found.ours) < _LONGEST_NS:
            if len(found.ours) >= _LEAST_PAIRS and sum(found.control) >= _CONTROL_NS:
                break
            times = sample(pairs, _BLOCK_SECONDS, least=2 * _BLOCK_PAIRS)
            if len(times) % 2:
                times += sample(pairs, 0)
            found.add(control=times[0::2], ours=times[1::2])
        return found

    def add(self, control: list[float], ours: list[float]) -> None:
        self.control += control
        self.ours += ours
        pairs = zip(control, ours, strict=True)
        self._uneven += [(a, b) for a, b in pairs if a > _LATE_FACTOR * b or b > _LATE_FACTOR * a]

    @property
    def control_is_slow(self) -> bool:
        """It would then hide the tens of microseconds that a missing fence costs."""
        return bool(self.control) and median(self.control) > _SLOW_CONTROL_NS

    def lateness(self) -> Lateness:
        """The first degree that is beyond chance, or else the mildest."""
        floor = min(round(_SLOW_FACTOR * median(self.control)), _MOST_EXCUSED_NS) if self.control_is_slow else 0
        degrees = [
            Lateness(
                least,
                len(self.ours),
                late=sum(ours > max(least, control) for control, ours in self._uneven),
                control_late=sum(control > max(least, ours) for control, ours in self._uneven),
            )
            for least in (max(degree, floor) for degree in _LATE_FROM_NS)
        ]
        return next((degree for degree in degrees if degree.beyond_chance), degrees[0])
