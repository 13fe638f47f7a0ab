"""The end of a run on the terminal: the figures, the findings, and the verdict."""

import textwrap
from collections.abc import Iterator

import pytest

from ..bench.table import tabulate
from ..document import Report, nodes_of
from ..node.summary import by_severity, describe_node, explain, headline
from ..text import printable
from ..verdict import counting, judge_node
from .run import Run

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def summarize(terminal: pytest.TerminalReporter, report: Report, run: Run, note: str) -> None:
    terminal.section("GDRCopy (SIMULATED: this says nothing about any hardware)" if report["simulated"] else "GDRCopy")
    several = len(nodes_of(report)) > 1
    for site in run.sites:
        lines = list(_about_node(report, site.facts.name, verbose=terminal.verbosity > 0))
        if run.remote:
            lines[:0] = list(describe_node(site.facts))[several:]
        if several:
            verdict, reason = judge_node(report, site.facts.name)
            lines = [f"{site.facts.name}: {verdict}: {reason}", *(textwrap.indent(line, "  ") for line in lines)]
        for line in lines:
            terminal.line(printable(line))
    for waiver in report["waivers"]:
        terminal.line(printable(f"waiver ({waiver['state']}): {waiver['pattern']}: {waiver['reason']}"))
    if note:
        terminal.line(note)
    label = f"verdict: {report['verdict']}{' (simulated)' if report['simulated'] else ''}: {report['reason']}"
    terminal.line(printable(label), bold=True, **{_COLOURS[report["verdict"]]: True})


def _about_node(report: Report, node: str, verbose: bool) -> Iterator[str]:
    yield from tabulate([m for m in report["measurements"] if m["node"] == node])
    findings = [finding for finding in report["findings"] if finding["node"] == node]
    among_the_failures = counting(findings, "error")
    for finding in by_severity(findings):
        label = "waived" if finding["waived"] else finding["severity"]
        urgent = label in ("error", "inconclusive") and finding not in among_the_failures
        yield f"{label}: {explain(finding) if urgent or verbose else headline(finding)}"
    consumers = [row for row in report["consumers"] if row["node"] == node]
    if working := [row["name"] for row in consumers if row["verdict"] == "works"]:
        yield f"consumers that work: {', '.join(working)}"
    for row in consumers:
        if row["verdict"] == "fails":
            yield f"consumer {row['name']}: {row['detail']}"
