"""The end of a run on the terminal: the figures, the findings, and the verdict."""

import textwrap
from collections.abc import Iterator

import pytest

from pytest_gdrcopy.bench.table import tabulate
from pytest_gdrcopy.node.consumers.verdicts import describe_consumers
from pytest_gdrcopy.node.summary import describe_node, explain, headline
from pytest_gdrcopy.plugin.run import Run
from pytest_gdrcopy.results.findings import by_severity, counting
from pytest_gdrcopy.results.parts import split_by_node
from pytest_gdrcopy.results.report import Report, nodes_of
from pytest_gdrcopy.text import printable

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def summarize(terminal: pytest.TerminalReporter, report: Report, run: Run, note: str) -> None:
    terminal.section("GDRCopy (SIMULATED: this says nothing about any hardware)" if report.simulated else "GDRCopy")
    several = len(nodes_of(report)) > 1
    verdicts = {part.node.name: (part.verdict, part.reason) for part in split_by_node(report)}
    for tested in run.nodes:
        lines = list(_about_node(report, tested.facts.name, verbose=terminal.verbosity > 0))
        if run.remote:
            lines[:0] = list(describe_node(tested.facts))[several:]
        if several:
            verdict, reason = verdicts[tested.facts.name]
            lines = [f"{tested.facts.name}: {verdict}: {reason}", *(textwrap.indent(line, "  ") for line in lines)]
        for line in lines:
            terminal.line(printable(line))
    for waiver in report.waivers:
        terminal.line(printable(f"waiver ({waiver.state}): {waiver.pattern}: {waiver.reason}"))
    if note:
        terminal.line(printable(note))
    label = f"verdict: {report.verdict}{' (simulated)' if report.simulated else ''}: {report.reason}"
    terminal.line(printable(label), bold=True, **{_COLOURS[report.verdict]: True})


def _about_node(report: Report, node: str, verbose: bool) -> Iterator[str]:
    yield from tabulate([m for m in report.measurements if m.node == node])
    findings = [finding for finding in report.findings if finding.node == node]
    among_the_failures = counting(findings, "error")
    for finding in by_severity(findings):
        label = "waived" if finding.waived else finding.severity
        urgent = label in ("error", "inconclusive") and finding not in among_the_failures
        yield f"{label}: {explain(finding) if urgent or verbose else headline(finding)}"
    yield from describe_consumers([row for row in report.consumers if row.node == node])
