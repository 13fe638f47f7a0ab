"""One case's reports, in the pytest process: relayed from the worker, or made here when it has none."""

import inspect
import warnings
from typing import Any, Literal

import pytest

from pytest_gdrcopy.node.summary import headline
from pytest_gdrcopy.plugin import compat
from pytest_gdrcopy.plugin.notes import attach, message_of, tolerate
from pytest_gdrcopy.plugin.run import Run
from pytest_gdrcopy.plugin.suite import in_suite
from pytest_gdrcopy.results.findings import Finding
from pytest_gdrcopy.results.notes import CaseNotes
from pytest_gdrcopy.symptoms import finding_for
from pytest_gdrcopy.target import Target

Phase = Literal["setup", "call", "teardown"]


class CaseReporter:
    def __init__(self, item: pytest.Item, target: Target | None, run: Run) -> None:
        self.damaged = False
        self._item, self._target = item, target
        self._due: Phase | None = "setup"
        consumer = item.get_closest_marker("gdr_consumer")
        self._consumer = consumer.args[0] if consumer else None
        self._informs_only = self._consumer is not None and self._consumer not in run.settings.consumers
        self._node = target.node.name if target else run.nodes[0].facts.name

    def not_applicable(self, reason: str) -> None:
        self._log(self._make("setup", "skipped", self._skip(reason)), CaseNotes())

    def blocked(self, cause: Finding) -> None:
        report = self._make("setup", "skipped", self._skip(f"blocked by {headline(cause)}"))
        self._log(report, CaseNotes(blocked_by=cause.code))

    def died(self, cause: str, stack: str, duration: float) -> None:
        report = self._make(self._due or "teardown", "failed", f"{cause}\n\n{stack}".strip())
        report.duration = duration
        # The worker wrote to the same capture files, and did not live to read them.
        output = zip(("stdout", "stderr"), compat.read_capture(self._item.config), strict=True)
        report.sections += [(f"Captured {name} {report.when}", text) for name, text in output if text]
        found = self._target and finding_for(self._item, self._target, None, cause, in_suite=in_suite(self._item))
        self._log(report, CaseNotes(findings=[found] if found else []))

    def relay(self, kind: str, content: Any) -> None:
        config = self._item.config
        if kind == "exit":
            pytest.exit(*content)
        if kind == "warning":
            warning = {"warning_message": warnings.WarningMessage(*content), "location": None}
            config.hook.pytest_warning_recorded.call_historic(
                kwargs={**warning, "when": "runtest", "nodeid": self._item.nodeid}
            )
            return
        data, notes, damaging = content
        report = config.hook.pytest_report_from_serializable(config=config, data=data)
        self.damaged |= damaging
        if notes.blocked_by:
            cause = notes.findings[-1]
            report.outcome, report.longrepr = "skipped", self._skip(f"blocked by {headline(cause)}: {cause.evidence}")
        self._log(report, notes)

    def finish(self) -> None:
        if self._due:
            self._log(self._make("teardown", "passed", None), CaseNotes())

    def _log(self, report: pytest.TestReport, notes: CaseNotes) -> None:
        if type(report) is pytest.TestReport:  # not a subtest's
            self._due = (
                None
                if report.when == "teardown"
                else "call"
                if report.when == "setup" and report.passed
                else "teardown"
            )
        if report.failed and self._informs_only:
            tolerate(report, message_of(report))
            notes.findings = [found for found in notes.findings if not found.case]
        target, function = self._target, getattr(self._item, "function", None)
        notes.node, notes.consumer = self._node, self._consumer
        notes.gpu = target.gpu.ordinal if target else None
        notes.flavor = target.flavor.name if target and target.needs_gdrcopy else None
        notes.claim = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split()) if function else ""
        attach(report, notes)
        self._item.ihook.pytest_runtest_logreport(report=report)

    def _skip(self, reason: str) -> tuple[str, int, str]:
        return self._item.nodeid.partition("::")[0], (self._item.location[1] or 0) + 1, f"Skipped: {reason}"

    def _make(self, when: Phase, outcome: Literal["passed", "failed", "skipped"], detail: Any) -> pytest.TestReport:
        item = self._item
        return pytest.TestReport(item.nodeid, item.location, dict.fromkeys(item.keywords, 1), outcome, detail, when)
