"""Why a node did not pass, with the rows that share a cause brought together."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_gdrcopy.results.findings import Finding, counting
from pytest_gdrcopy.results.report import Report, claim_of

Weight = Literal["fail", "inconclusive", "warning"]
WEIGHTS: tuple[Weight, ...] = ("fail", "inconclusive", "warning")


@dataclass
class Cause:
    key: str  # the same on every node that has this cause
    weight: Weight
    title: str
    evidence: str  # of the first row, as an example
    remedy: str
    cases: int = 0  # how many it failed or blocked
    nodes: list[str] = field(default_factory=list)


def causes_of(part: Report) -> list[Cause]:
    """The causes on one node, the gravest first. A node that did not pass always has one."""
    causes: dict[str, Cause] = {}

    def add(key: str, weight: Weight, title: str, evidence: str = "", remedy: str = "") -> Cause:
        return causes.setdefault(key, Cause(key, weight, title, evidence, remedy, nodes=[part.node.name]))

    def add_finding(finding: Finding, weight: Weight) -> Cause:
        key = f"doctor::{finding.code}"
        return add(key, weight, finding.title, finding.evidence, finding.remedy)

    for finding in counting(part.findings, "error"):
        add_finding(finding, "fail")
    explanations = {case: finding for finding in part.findings for case in finding.cases}
    for case in (case for case in part.cases if case.outcome == "failed"):
        if explanation := explanations.get(case.id):
            add_finding(explanation, "fail").cases += 1
        else:
            claim = part.claims.get(claim_of(case))
            title = f"Does not hold: {claim}" if claim else f"{claim_of(case)} failed"
            add(claim_of(case), "fail", title, case.message).cases += 1
    for rule in part.rules:
        if rule.outcome == "failed":
            add(rule.id, "fail", f"The rule {rule.id} is not met", rule.message)
    if not part.complete:
        add("run::incomplete", "inconclusive", "The run was cut short", evidence="Run it again.")
    for finding in counting(part.findings, "inconclusive"):
        add_finding(finding, "inconclusive")
    for case in (case for case in part.cases if case.outcome == "blocked"):
        key = f"doctor::{case.blocked_by}" if case.blocked_by else "run::blocked"
        add(key, "inconclusive", "Cases could not run", case.message).cases += 1
    if part.verdict != "pass" and not any(cause.weight == part.verdict for cause in causes.values()):
        add(f"run::{part.reason}", part.verdict, part.reason[:1].upper() + part.reason[1:])
    for finding in part.findings:
        if finding.severity == "warning" and not finding.waived:
            add_finding(finding, "warning")
    return sorted(causes.values(), key=lambda cause: WEIGHTS.index(cause.weight))


def grouped(causes: list[Cause]) -> list[Cause]:
    """Several nodes' causes, each once: the gravest first, then the most widespread."""
    groups: dict[tuple[str, Weight], Cause] = {}
    for cause in causes:
        group = groups.setdefault(
            (cause.key, cause.weight), Cause(cause.key, cause.weight, cause.title, cause.evidence, cause.remedy)
        )
        group.cases += cause.cases
        group.nodes += cause.nodes
    for group in groups.values():
        group.nodes = list(dict.fromkeys(group.nodes))
    return sorted(groups.values(), key=lambda group: (WEIGHTS.index(group.weight), -len(group.nodes)))
