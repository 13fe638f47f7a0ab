"""A run as JUnit XML, which is red exactly when the verdict is not a pass."""

import dataclasses
from collections.abc import Iterator

from pytest_gdrcopy.results.findings import counting
from pytest_gdrcopy.results.parts import split_by_node
from pytest_gdrcopy.results.report import Case, Report, Rule, nodes_of

from ..environment import hardware, versions
from .xml import Entry, Result, Suite, to_xml


def run_junit(report: Report) -> str:
    parts = split_by_node(report)
    suites = []
    for part in parts:
        entries = [*_findings(part), *map(_case, part.cases), *map(_rule, part.rules)]
        entries = [*_verdict(report, part, entries), *entries]
        name = part.node.name
        if len(parts) > 1:
            for entry in entries:
                entry.name += f" @{name}"
        # CI pages show a suite's name, and not its properties.
        suites.append(Suite(f"{name} (SIMULATED)" if part.simulated else name, entries, _properties(part)))
    return to_xml(suites)


def global_properties(report: Report) -> dict[str, str]:
    """For pytest's own JUnit file, which has one suite for all nodes."""
    properties = {"verdict": report.verdict, "simulated": str(report.simulated).lower()}
    for node in nodes_of(report):
        prefix = f"{node.name}." if report.other_nodes else ""
        for flavor in node.flavors:
            for field, value in dataclasses.asdict(flavor).items():
                if field != "name" and value is not None:
                    properties[f"{prefix}{flavor.name}.{field}"] = ",".join(value) if field == "defects" else str(value)
    return {f"gdrcopy.{name}": value for name, value in properties.items()}


def _verdict(report: Report, part: Report, entries: list[Entry]) -> Iterator[Entry]:
    """JUnit has no word for inconclusive: say it with an error, unless a failure is there to be seen."""
    if not part.complete:
        yield Entry("run", "run::verdict", "error", "incomplete: the run was cut short, or is still going")
    elif part.verdict != "pass" and not any(entry.result == "failure" for entry in entries):
        result: Result = "skipped" if report.verdict == "pass" else "error"
        remedies = "\n".join(finding.remedy for finding in counting(part.findings, "inconclusive"))
        yield Entry("run", "run::verdict", result, f"{part.verdict}: {part.reason}", remedies)


def _findings(part: Report) -> Iterator[Entry]:
    for finding in counting(part.findings, "error"):
        details = f"{finding.evidence}\n\nWhat to do: {finding.remedy}"
        yield Entry("doctor", finding.id, "failure", finding.title, details)


def _case(case: Case) -> Entry:
    path, _, name = case.id.partition("::")
    entry = Entry(path.removesuffix(".py").replace("/", "."), name or path, "passed", seconds=case.duration_s)
    if case.outcome == "failed":
        entry.result, entry.message, entry.details = "failure", case.message, case.details
    elif case.outcome != "passed":
        why = case.outcome.replace("_", " ") + (f" by {case.blocked_by}" if case.blocked_by else "")
        entry.result, entry.message, entry.details = "skipped", f"{why}: {case.message}", case.details
    return entry


def _rule(rule: Rule) -> Entry:
    results: dict[str, Result] = {"passed": "passed", "failed": "failure", "not_applicable": "skipped"}
    return Entry(rule.id.partition("::")[0], rule.id, results[rule.outcome], rule.message)


def _properties(part: Report) -> dict[str, str]:
    node = part.node
    properties: dict[str, object] = {
        "verdict": part.verdict,
        "reason": part.reason,
        "complete": part.complete,
        "simulated": part.simulated,
        "started": part.started,
        "hardware": hardware(node),
        "version.pytest-gdrcopy": part.tool_version,
    }
    for name, version in versions(node).items():
        properties[f"version.{name.lower().replace(' ', '_')}"] = version
    for flavor in node.flavors:
        for key, value in dataclasses.asdict(flavor).items():
            properties[f"flavor.{flavor.name}.{key}"] = ", ".join(value) if key == "defects" else value
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in properties.items()
        if value not in (None, "")
    }
