"""How the measurements of two runs of a node differ, as lines of text."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.report import Report
from pytest_gdrcopy.units import format_size, format_time

_Pair = tuple[Measurement, Measurement]


def figure_changes(old: Report, new: Report, tolerance: float) -> Iterator[str]:
    if old.measurements and new.measurements and old.simulated != new.simulated:
        yield "not compared: one run is SIMULATED and the other is not"
        return
    by_name: dict[str, list[_Pair]] = defaultdict(list)
    for pair in _pairs(old, new):
        by_name[pair[0].name].append(pair)
    for name, pairs in by_name.items():
        for word, sign in ("slower", 1), ("faster", -1):
            if moved := [pair for pair in pairs if round(sign * _change(pair), 9) > tolerance]:
                most = (max if sign > 0 else min)(moved, key=_change)
                typical = median(map(_change, moved))
                yield (
                    f"{word}  {name}: {len(moved)} of {len(pairs)} times, typically by {typical:+.0%}; "
                    f"most at {_describe(most)}"
                )
    for word, side, part in ("gone", 0, old), ("new", 1, new):
        paired = {id(pair[side]) for pairs in by_name.values() for pair in pairs}
        unpaired: dict[str, int] = defaultdict(int)
        for row in part.measurements:
            if id(row) not in paired:
                unpaired[row.name] += 1
        yield from (f"{word:6}  {name}: {count} with no counterpart" for name, count in unpaired.items())


def _pairs(old: Report, new: Report) -> Iterator[_Pair]:
    """Each new time with the old one most like it. An imported log may not say what it ran on."""
    traits = ["gpu", "allocator"]
    if any(len({row.flavor for row in part.measurements} - {None}) > 1 for part in (old, new)):
        traits += ["flavor"]  # with one on each side, the change of flavor is what is being compared
    candidates: dict[tuple[object, ...], list[Measurement]] = defaultdict(list)
    for row in old.measurements:
        candidates[_identity(row)].append(row)

    def fits(before: Any, after: Any) -> bool:
        return all(
            getattr(before, key) == getattr(after, key) or None in (getattr(before, key), getattr(after, key))
            for key in traits
        )

    def likeness(before: Any, after: Any) -> int:
        return sum(getattr(before, key) == getattr(after, key) for key in (*traits, "mapping_type"))

    for row in new.measurements:
        if fitting := [before for before in candidates[_identity(row)] if fits(before, row)]:
            yield max(fitting, key=lambda before: likeness(before, row)), row


def _identity(row: Measurement) -> tuple[object, ...]:
    return row.name, row.size, row.offset, row.peer_gpu, row.far


def _change(pair: _Pair) -> float:
    return pair[1].median_ns / pair[0].median_ns - 1


def _describe(pair: _Pair) -> str:
    before, after = pair
    where = format_size(after.size)
    where += "" if after.gpu is None else f" on GPU {after.gpu}"
    where += "" if after.peer_gpu is None else f" with GPU {after.peer_gpu}"
    notes = [f"{_change(pair):+.0%}"]
    notes += (
        f"{getattr(before, key) or 'unknown'} against {getattr(after, key) or 'unknown'}"
        for key in ("statistic", "mapping_type")
        if getattr(before, key) != getattr(after, key)
    )
    times = " -> ".join(format_time(row.median_ns) for row in pair)
    return f"{where}: {times} ({', '.join(notes)})"
