"""One run as a self-contained HTML page."""

import math
from collections import Counter, defaultdict

import msgspec

from pytest_gdrcopy.results.parts import split_by_node
from pytest_gdrcopy.results.report import GRAVEST_FIRST, Case, Report, claim_of

from ..causes import causes_of, grouped
from .claims import claim_tables
from .heat_maps import heat_maps
from .pages import render_page
from .performance import copies, costs

# Drawing is the slow part, and nobody reads dozens of charts. Later curves get their table alone.
_MOST_CURVES_DRAWN = 8


def run_page(report: Report) -> str:
    usable = [row for row in report.measurements if 0 < row.median_ns < math.inf]
    parts = split_by_node(msgspec.structs.replace(report, measurements=usable))
    outcomes = Counter(case.outcome for case in report.cases)
    measured = [
        (part.node, copies(part), costs(part), heat_maps(part.measurements)) for part in parts if part.measurements
    ]
    curves = [curve for _, node_curves, _, _ in measured for curve in node_curves]
    return render_page(
        "run.html",
        report=report,
        parts=parts,
        several=len(parts) > 1,
        causes=grouped([cause for part in parts for cause in causes_of(part)]),
        outcomes={outcome: outcomes[outcome] for outcome in GRAVEST_FIRST if outcomes[outcome]},
        tables=claim_tables(report),
        failures=_failures(report),
        measured=measured,
        drawn=curves[:_MOST_CURVES_DRAWN],
    )


def _failures(report: Report) -> dict[tuple[str, str], list[Case]]:
    """The cases that failed, whether or not that counts, by outcome and claim."""
    groups: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for outcome in "failed", "waived", "tolerated":
        for case in report.cases:
            if case.outcome == outcome:
                groups[outcome, claim_of(case)].append(case)
    return groups
