"""The one place that turns outcomes into a verdict."""

from collections.abc import Iterable, Sequence

from .document import Case, Finding, Report, Rule, Severity, Verdict

EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 75}


def counting(findings: Iterable[Finding], severity: Severity) -> list[Finding]:
    """The findings of this severity that weigh on the verdict by themselves."""
    return [f for f in findings if f["severity"] == severity and not f["waived"] and not f["case"]]


def judge(
    findings: Sequence[Finding], cases: Sequence[Case], rules: Sequence[Rule], complete: bool
) -> tuple[Verdict, str]:
    """The verdict, and the reason for it in one sentence."""
    causes = list(dict.fromkeys(finding["title"] for finding in counting(findings, "error")))
    for noun, rows in ("case", cases), ("rule", rules):
        if failed := sum(row["outcome"] == "failed" for row in rows):
            causes.append(f"{_count(failed, noun)} failed")
    if causes:
        return "fail", "; ".join(causes)
    if not complete:
        return "inconclusive", "the run was cut short"
    if doubts := counting(findings, "inconclusive"):
        return "inconclusive", doubts[0]["title"]
    if blocked := sum(case["outcome"] == "blocked" for case in cases):
        return "inconclusive", f"{_count(blocked, 'case')} could not run"
    if passed := sum(case["outcome"] == "passed" for case in cases):
        return "pass", f"{_count(passed, 'case')} passed"
    return "inconclusive", "no case applied"


def judge_node(report: Report, name: str) -> tuple[Verdict, str]:
    return judge(
        [finding for finding in report["findings"] if finding["node"] == name],
        [case for case in report["cases"] if case["node"] == name],
        [rule for rule in report["rules"] if rule["node"] == name],
        report["complete"],
    )


def judge_report(report: Report) -> tuple[Verdict, str]:
    return judge(report["findings"], report["cases"], report["rules"], report["complete"])


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
