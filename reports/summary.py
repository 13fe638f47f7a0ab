"""A report's verdict, checked against its rows and shared out among its nodes."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from pytest_gdrcopy.document import Report, Verdict, nodes_of
from pytest_gdrcopy.node.facts import NodeFacts
from pytest_gdrcopy.verdict import judge_report

_BEST_TO_WORST: tuple[Verdict, ...] = ("pass", "inconclusive", "fail")
_ROWS = ("findings", "cases", "consumers", "measurements", "rules")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_BEST_TO_WORST.index)


def reconciled(report: Report) -> Report:
    """The report, with a summary no rosier than its rows. A worse one stands: the run may know more."""
    report = report.copy()
    verdict, reason = judge_report(report)
    if worst([verdict, report["verdict"]]) != report["verdict"]:
        report["reason"] = f"{reason} (the file says {report['verdict']}, which its rows do not justify)"
        report["verdict"] = verdict
    if any(row["simulated"] for row in (*nodes_of(report), *report["measurements"])):
        report["simulated"] = True
    return report


def split_by_node(report: Report) -> list[Report]:
    """One report for each node, with that node's own verdict.

    A row that names a node with no facts, such as a host that died before its probe, gets a bare node.
    """
    parts: dict[str, Any] = {}

    def add(node: dict[str, Any]) -> None:
        parts[node["name"]] = {**report, "node": node, "other_nodes": []} | {key: [] for key in _ROWS}

    for node in nodes_of(report):
        add(node)
    whole: Any = report
    for key in _ROWS:
        for row in whole[key]:
            if row["node"] not in parts:
                add(dataclasses.asdict(NodeFacts(row["node"], simulated=report["simulated"])))
            parts[row["node"]][key].append(row)
    # A verdict that the rows do not explain is the whole run's, so every node gets it.
    if len(parts) > 1 and report["verdict"] == judge_report(report)[0]:
        for part in parts.values():
            part["verdict"], part["reason"] = judge_report(part)
    return list(parts.values())
