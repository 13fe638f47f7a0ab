"""A rack's measurements for a terminal: one line a matrix, however many GPUs it has."""

from collections.abc import Iterable, Iterator

from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.rack import matrices, summary_of


def describe_rack(measurements: Iterable[Measurement]) -> Iterator[str]:
    if not (summaries := [summary_of(rows) for rows in matrices(measurements)]):
        return
    width = max(len(summary.lowest.name) for summary in summaries)
    label = "GB/s (SIMULATED)" if summaries[0].lowest.simulated else "GB/s"
    yield f"{label:<{width}}{'figures':>9}{'median':>10}{'lowest':>10}"
    for figures, median, lowest, where in summaries:
        yield f"{lowest.name:<{width}}{figures:>9,}{median:>10,.1f}{lowest.gb_per_s:>10,.1f}  {where}"
