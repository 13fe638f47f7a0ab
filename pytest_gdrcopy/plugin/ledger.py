"""Gathers pytest's reports into the rows of `report.json`."""

import re
from typing import Any

import pytest

from ..document import Case, Consumer, Finding, Measurement, Outcome
from ..node.consumers import CONSUMERS
from .reporting import message_of

_WORST_FIRST: tuple[Outcome, ...] = "failed", "waived", "blocked", "tolerated", "not_applicable", "passed"
_DETAIL_LIMIT = 16_000
_INSTALL_PATH = re.compile(r"[^\s\"']*/(?:site|dist)-packages/(?:pytest_gdrcopy/(?=conformance/))?")


class Ledger:
    def __init__(self) -> None:
        self.claims: dict[str, str] = {}
        self.findings: list[Finding] = []
        self.measurements: list[Measurement] = []
        self._cases: dict[tuple[str, str], Case] = {}
        self._consumer_cases: dict[tuple[str, str], dict[str, Case]] = {}

    @property
    def cases(self) -> list[Case]:
        return list(self._cases.values())

    def record(self, report: pytest.TestReport, case_id: str, about: dict[str, Any]) -> None:
        case = self._case(about["node"], case_id, about)
        case["duration_s"] = round(case["duration_s"] + report.duration, 6)
        if about.get("claim"):
            self.claims[case_id.partition("[")[0]] = about["claim"]
        if about.get("consumer"):
            self._consumer_cases.setdefault((case["node"], about["consumer"]), {})[case_id] = case
        self.findings += about.get("findings", [])
        outcome = _outcome_of(report, about)
        undecided = case["message"] == _UNFINISHED
        if outcome and (undecided or _WORST_FIRST.index(outcome) < _WORST_FIRST.index(case["outcome"])):
            case["outcome"], case["blocked_by"] = outcome, about.get("blocked_by")
            case["message"] = about.get("recorded", "") if outcome == "passed" else message_of(report)
            if outcome in ("failed", "waived", "tolerated"):
                case["details"] = _details(report)

    def record_collection_error(self, node: str, report: pytest.CollectReport) -> None:
        case = self._case(node, report.nodeid, {})
        case["message"], case["details"] = "it could not be collected", _details(report)

    def consumers(self, nodes: list[str], required: frozenset[str]) -> list[Consumer]:
        rows = []
        for node in nodes:
            for name in CONSUMERS:
                row = Consumer(node=node, name=name, verdict="untested", detail="", required=name in required)
                cases = self._consumer_cases.get((node, name), {}).values()
                worst = min(cases, key=lambda case: _WORST_FIRST.index(case["outcome"]), default=None)
                row["detail"] = worst["message"] if worst else "its case was not selected"
                if worst and worst["outcome"] == "passed":
                    row["verdict"], row["detail"] = "works", "it finds the library, and its calls work"
                elif worst and worst["outcome"] in ("failed", "waived", "tolerated"):
                    row["verdict"] = "fails"
                rows.append(row)
        return rows

    def _case(self, node: str, case_id: str, about: dict[str, Any]) -> Case:
        """A case counts as blocked until it has shown otherwise."""
        blank = Case(
            node=node,
            id=case_id,
            outcome="blocked",
            gpu=about.get("gpu"),
            flavor=about.get("flavor"),
            duration_s=0,
            message=_UNFINISHED,
            details="",
            blocked_by=None,
        )
        return self._cases.setdefault((node, case_id), blank)


_UNFINISHED = "it did not finish"


def _outcome_of(report: pytest.TestReport, about: dict[str, Any]) -> Outcome | None:
    if report.failed:
        return "failed"
    if report.passed:
        return "passed" if report.when == "call" else None
    if about.get("waived"):
        return "waived"
    if about.get("blocked_by"):
        return "blocked"
    return "tolerated" if hasattr(report, "wasxfail") else "not_applicable"


def _details(report: pytest.TestReport | pytest.CollectReport) -> str:
    sections = [f"--- {title} ---\n{text}" for title, text in report.sections]
    text = _INSTALL_PATH.sub("", "\n".join([report.longreprtext, *sections]))
    if len(text) > _DETAIL_LIMIT:
        half = _DETAIL_LIMIT // 2
        text = f"{text[:half]}\n[{len(text) - _DETAIL_LIMIT} characters left out]\n{text[-half:]}"
    return text
