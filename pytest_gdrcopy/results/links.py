"""Links between GPUs, judged within their class."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

from .measurements import Measurement


def class_medians(measurements: Iterable[Measurement]) -> dict[tuple[str, str | None], float]:
    """The usual GB/s of each operation on each class of link."""
    rates = defaultdict(list)
    for row in measurements:
        rates[row.name, row.link].append(row.gb_per_s)
    # The higher of two middle values: with two GPUs, a slow direction must not drag the median down.
    return {key: statistics.median_high(values) for key, values in rates.items()}
