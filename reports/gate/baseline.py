"""`--gdr-baseline`: no operation may take much longer than it did in an earlier report."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_gdrcopy.results.comparison import Pair, describe, pair_up
from pytest_gdrcopy.results.facts import NodeFacts
from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.report import Report, nodes_of
from pytest_gdrcopy.units import format_time

from ..storage.loading import load_report
from . import quantities
from .evidence import Evidence, Result, failed, listed, passed
from .patterns import matches, measurement_pattern
from .tables import Table

DEFAULT_TOLERANCE = 0.25
BASELINE_KEYS = ("tolerance", "measurements", "min_size")


@dataclass(frozen=True)
class Comparison:
    """The policy's `[baseline]` table."""

    tolerance: float = DEFAULT_TOLERANCE
    patterns: tuple[str, ...] = ("*",)
    min_size: int = 0

    @classmethod
    def read(cls, table: Table) -> "Comparison":
        tolerance = table.get("tolerance", quantities.fraction)
        patterns = table.get("measurements", lambda value: tuple(map(measurement_pattern, quantities.texts(value))))
        return cls(
            DEFAULT_TOLERANCE if tolerance is None else tolerance,
            patterns or ("*",),
            table.get("min_size", quantities.size) or 0,
        )


@dataclass(frozen=True)
class Baseline:
    report: Report
    comparison: Comparison

    @classmethod
    def load(cls, path: Path, comparison: Comparison | None, tolerance: float | None) -> "Baseline":
        comparison = comparison or Comparison()
        if tolerance is not None:
            comparison = dataclasses.replace(comparison, tolerance=tolerance)
        return cls(load_report(path), comparison)

    @property
    def measurements(self) -> list[Measurement]:
        return self.report.measurements

    def judge(self, evidence: Evidence) -> Iterator[Result]:
        if obstacle := self._obstacle(evidence):
            yield failed("baseline::comparable", obstacle)
            return
        chosen: dict[str, list[Measurement]] = {}
        large_enough = [row for row in self.measurements if row.size >= self.comparison.min_size]
        for pattern in self.comparison.patterns:
            names = dict.fromkeys(row.name for row in large_enough if matches(pattern, row.name))
            if not names:
                yield failed(f"baseline::{pattern}", "the policy selects nothing that the baseline has")
            chosen |= {name: [row for row in large_enough if row.name == name] for name in names}
        for name, rows in chosen.items():
            yield self._compare(
                f"baseline::{name}",
                *pair_up(rows, nodes_of(self.report), evidence.node, evidence.measurements),
                evidence.simulated,
            )

    def is_suspect(self, row: Measurement, node: NodeFacts) -> bool:
        rows = [old for old in self.measurements if old.setting == row.setting]
        pairs = pair_up(rows, nodes_of(self.report), node, [row])[0] if rows else []
        return any(_slowdown(pair) > self.comparison.tolerance for pair in pairs)

    def _obstacle(self, evidence: Evidence) -> str | None:
        if not self.measurements:
            return "the baseline has no measurements; make it with --gdr-bench, or import a benchmark's log"
        if self.report.simulated and not evidence.simulated:
            return "the baseline is SIMULATED and this run is on hardware, so they cannot be compared"
        if evidence.simulated and not self.report.simulated:
            return "this run is SIMULATED and the baseline is from hardware, so they cannot be compared"
        if not evidence.measurements or not evidence.gpus:
            return "the run has no measurements to compare; a baseline needs --gdr-bench"
        return None

    def _compare(self, rule_id: str, pairs: list[Pair], missing: list[str], simulated: bool) -> Result:
        label = "SIMULATED: " if simulated else ""
        tolerance = self.comparison.tolerance
        pairs = sorted(pairs, key=_slowdown, reverse=True)
        faults = []
        if slow := [pair for pair in pairs if _slowdown(pair) > tolerance]:
            faults.append(
                f"{len(slow)} of {len(pairs)} took over {tolerance * 100:g}% longer than in the baseline: "
                + listed(map(_change, slow), "; ", most=3)
            )
        if missing:
            faults.append(f"in the baseline, but not measured in this run: {listed(missing, '; ')}")
        if faults or not pairs:
            return failed(rule_id, label + (". Also ".join(faults) or "nothing in common with the baseline"))
        summary = f"{len(pairs)} compared, none over {tolerance * 100:g}% longer; the worst: {_change(pairs[0])}"
        if self.report.verdict == "fail":
            summary += ". The baseline is itself from a run that failed"
        return passed(rule_id, label + summary)


def _slowdown(pair: Pair) -> float:
    """Rounded, so that a time exactly at the tolerance holds. A time that is no time never does."""
    time = pair.row.median_ns
    return round(time / pair.reference_ns - 1, 9) if 0 < time < math.inf else math.inf


def _change(pair: Pair) -> str:
    times = f"{format_time(pair.row.median_ns)} against {format_time(pair.reference_ns)}"
    remarks = ", ".join([f"{_slowdown(pair):+.0%}", *pair.caveats])
    return f"{describe(pair.row, pair.row.gpu)}: {times} ({remarks})"
