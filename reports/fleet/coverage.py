"""What a run tested and what it left open, which decides whether a later run can take its place."""

from typing import NamedTuple

from pytest_gdrcopy.results.findings import counting
from pytest_gdrcopy.results.report import Report
from pytest_gdrcopy.results.verdict import judge_report


class Coverage(NamedTuple):
    """Sets, which are equal on most nodes and so can be shared."""

    reached: frozenset[str]  # the cases that ran or did not apply
    judged: frozenset[str]  # those in which a failure would have shown
    failed: frozenset[str]
    blocked: frozenset[str]
    backends: frozenset[str]
    failed_backends: frozenset[str]
    measured: frozenset[tuple[str, int | None]]
    rules: frozenset[str]
    failed_rules: frozenset[str]
    complete: bool
    cases_explain_it: bool  # only cases keep it from passing; a finding or a rule may rest on anything that ran


def coverage_of(part: Report) -> Coverage:
    left_out = set(part.scope.left_out_ids.get(part.node.name, ())) if part.scope else set()
    cases = [case for case in part.cases if case.id not in left_out]
    judged = [case for case in cases if case.outcome in ("passed", "failed", "waived")]
    flavors = {case.flavor for case in judged}
    findings = counting(part.findings, "error") + counting(part.findings, "inconclusive")
    failed = frozenset(case.id for case in judged if case.outcome == "failed")
    blocked = frozenset(case.id for case in cases if case.outcome == "blocked")
    failed_rules = frozenset(rule.id for rule in part.rules if rule.outcome == "failed")
    only_cases = bool(failed or blocked) and part.complete and not (findings or failed_rules)
    return Coverage(
        reached=frozenset(case.id for case in cases) - blocked,
        judged=frozenset(case.id for case in judged),
        failed=failed,
        blocked=blocked,
        backends=frozenset(one.backend for one in part.node.flavors if one.name in flavors or not part.cases),
        failed_backends=frozenset(finding.backend for finding in findings if finding.backend),
        measured=frozenset((row.name, row.gpu) for row in part.measurements),
        rules=frozenset(rule.id for rule in part.rules if rule.outcome != "not_applicable"),
        failed_rules=failed_rules,
        complete=part.complete,
        cases_explain_it=only_cases and judge_report(part)[0] == part.verdict,
    )
