"""`baseline.json`: the medians of a fleet's healthy nodes, as a report that `--gdr-baseline` takes."""

import math
from collections import Counter
from collections.abc import Collection
from itertools import filterfalse
from statistics import median

from msgspec.structs import replace

from pytest_gdrcopy.results.facts import GpuFacts, NodeFacts
from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.report import Report, empty_report
from pytest_gdrcopy.results.verdict import judge_report

from .runs import NodeRun
from .times import Hardware, Series, Times, alike, rounded

_COMMAND = "pytest-gdrcopy merge"


def fleet_baseline(times: Times, healthy: Collection[NodeRun], merged: str) -> Report | None:
    """One made-up node for each model of GPU and CPU. It names no machine. None if nothing was measured."""
    runs = [owner.run for owner in times.owners]
    found: list[tuple[Hardware, Measurement, int]] = []
    most: Counter[Hardware] = Counter()
    for hardware, curve in times.curves(healthy.__contains__):
        for owners, same in alike(curve):
            count = len({runs[owner] for owner in owners})
            most[hardware] = max(most[hardware], count)
            found += [(hardware, _typical(series), count) for series in same]
    if not found:
        return None
    nodes = {hardware: _node(f"fleet-{number}", hardware) for number, hardware in enumerate(most, 1)}
    first, *others = nodes.values()
    report = empty_report(first, "import", _COMMAND)
    report.other_nodes, report.complete, report.started = others, True, merged
    # A run fails for each figure of its baseline that it lacks, so what few nodes measured is left out.
    report.measurements = [
        replace(row, node=nodes[hardware].name) for hardware, row, count in found if count > most[hardware] / 2
    ]
    report.verdict, report.reason = judge_report(report)[0], "no case ran: these are the medians of a fleet"
    return report


def is_fleet_baseline(report: Report) -> bool:
    return (report.source, report.command) == ("import", _COMMAND)


def _node(name: str, hardware: Hardware) -> NodeFacts:
    gpus = [GpuFacts(0, hardware.gpu)] if hardware.gpu else []
    return NodeFacts(name, simulated=hardware.kind == "simulated", cpu=hardware.cpu, gpus=gpus)


def _typical(series: Series) -> Measurement:
    time, shares = median(series.nanoseconds), list(filterfalse(math.isnan, series.shares))
    return replace(
        series.example,
        median_ns=rounded(time),
        uncertainty_ns=rounded(time * median(shares)) if shares else None,
        samples=len(series.nanoseconds),
        gpu=None if series.example.gpu is None else 0,
        **dict.fromkeys(("min_ns", "p99_ns", "max_ns", "peer_gpu", "peer_node")),
    )
