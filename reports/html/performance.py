"""A node's copy curves and call costs, arranged for the page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import msgspec
from markupsafe import Markup

from pytest_gdrcopy.results.figures import CUMEMCPY_OF, PEER_PREFIX, READ, WRITE, crossover, curve
from pytest_gdrcopy.results.measurements import Measurement, comparable
from pytest_gdrcopy.results.report import Report
from pytest_gdrcopy.units import format_time, mib_per_second

from .charts import Series, chart

_DIRECTIONS = {WRITE: "CPU writes GPU memory", READ: "CPU reads GPU memory"}
_COLORS = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9")  # Okabe and Ito's, for colour-blind readers


@dataclass
class CopyRow:
    gpu: int | None
    smallest: Measurement
    peak_mib_per_s: float
    compared: bool  # whether cuMemcpy was measured at the same sizes
    crossover: int | None


@dataclass
class Copies:
    """One direction on one flavor."""

    title: str
    series: list[Series]
    rows: list[CopyRow]

    def charts(self) -> list[Markup]:
        return [
            chart("Latency", self.series, lambda _, nanoseconds: nanoseconds, format_time),
            chart("Bandwidth (MiB/s)", self.series, mib_per_second, lambda rate: f"{rate:,.10g}"),
        ]


@dataclass
class Cost:
    """One operation at one size, over the node's GPUs."""

    name: str
    size: int
    setting: str
    median_ns: float
    slowest: Measurement
    baseline_ns: float | None


def setting_of(row: Measurement) -> str:
    """What, beside its name and size, sets a measurement apart from the others on its GPU."""
    words = [row.allocator, row.mapping_type, row.offset and f"offset {row.offset}"]
    return ", ".join(word for word in [*words, row.far and "far socket"] if word)


def copies(part: Report) -> list[Copies]:
    found = []
    sized = [row for row in part.measurements if row.size > 0]
    for flavor in dict.fromkeys(row.flavor for row in sized if row.name in _DIRECTIONS):
        for name, direction in _DIRECTIONS.items():
            if ours := [row for row in sized if row.name == name and row.flavor == flavor]:
                theirs = [r for r in sized if r.name == CUMEMCPY_OF[name] and r.flavor in (flavor, None)]
                title = f"{direction} ({flavor})" if flavor else direction
                found.append(_copies(title, ours, theirs, part))
    return found


def _copies(title: str, ours: list[Measurement], theirs: list[Measurement], part: Report) -> Copies:
    name = ours[0].name
    settings = _by_setting(ours)
    series = [
        Series(f"{name} ({setting})" if setting else name, color, "none", _medians(rows))
        for (setting, rows), color in zip(settings.items(), _COLORS, strict=False)
    ]
    main = next(iter(settings.values()))
    gpus = list(dict.fromkeys(row.gpu for row in main))
    if len(gpus) > 1:
        slowest = {size: max(times) for size, times in _times(main).items()}
        series.append(Series("the slowest GPU at each size", _COLORS[0], "1,3", slowest))
    theirs = next(iter(_by_setting(theirs).values()), [])
    if theirs:
        series.append(Series(CUMEMCPY_OF[name], "#d55e00", "7,3", _medians(theirs)))
    if before := [row for row in _baseline(part, main[0]) if row.size > 0]:
        series.append(Series("baseline", "#444444", "3,3", _medians(before)))
    rows = []
    for gpu in gpus:
        own = {row.size: row for row in main if row.gpu == gpu}
        other = curve((row for row in theirs if row.gpu == gpu), CUMEMCPY_OF[name])
        peak = max(mib_per_second(size, row.median_ns) for size, row in own.items())
        rows.append(CopyRow(gpu, own[min(own)], peak, bool(own.keys() & other.keys()), crossover(own, other)))
    return Copies(title, series, rows)


def costs(part: Report) -> list[Cost]:
    """Every measurement that no curve or heat map shows: API calls, ping-pong, and a user's own."""
    plotted = {row.name for row in part.measurements} & _DIRECTIONS.keys()
    plotted |= {CUMEMCPY_OF[name] for name in plotted}
    groups: dict[tuple[str, str, str, int], list[Measurement]] = defaultdict(list)
    for row in part.measurements:
        if not (row.name in plotted and row.size) and not row.name.startswith(PEER_PREFIX):
            groups[row.flavor or "", row.name, setting_of(row), row.size].append(row)
    found = []
    baselines: dict[tuple[str, str, str], dict[int, float]] = {}
    for (flavor, name, setting, size), rows in groups.items():
        if (flavor, name, setting) not in baselines:
            baselines[flavor, name, setting] = _medians(_baseline(part, rows[0]))
        slowest = max(rows, key=lambda row: row.median_ns)
        before = baselines[flavor, name, setting].get(size)
        described = ", ".join(filter(None, [flavor, setting]))
        found.append(Cost(name, size, described, _medians(rows)[size], slowest, before))
    names = list(dict.fromkeys(cost.name for cost in found))
    return sorted(found, key=lambda cost: (names.index(cost.name), cost.setting, cost.size))


def _baseline(part: Report, like: Measurement) -> list[Measurement]:
    """The baseline's rows for the same operation. An imported log may not say what it ran on."""
    rows = [
        row
        for row in part.baseline_measurements
        if comparable(row, msgspec.structs.replace(like, size=row.size))
        and (row.flavor in (like.flavor, None) or like.flavor is None)
    ]
    return [row for row in rows if row.node == like.node] or rows


def _by_setting(rows: Iterable[Measurement]) -> dict[str, list[Measurement]]:
    """The rows of each setting, the main one first: near the GPU, and with the most points."""
    groups: dict[str, list[Measurement]] = defaultdict(list)
    for row in rows:
        groups[setting_of(row)].append(row)
    return dict(sorted(groups.items(), key=lambda item: (item[1][0].placement == "far", -len(item[1]))))


def _times(rows: Sequence[Measurement]) -> dict[int, list[float]]:
    times: dict[int, list[float]] = defaultdict(list)
    for row in rows:
        times[row.size].append(row.median_ns)
    return times


def _medians(rows: Sequence[Measurement]) -> dict[int, float]:
    return {size: median(times) for size, times in _times(rows).items()}
