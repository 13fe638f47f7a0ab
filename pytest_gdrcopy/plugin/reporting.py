"""One case's reports, in the pytest process: relayed from the worker, or made here when it has none.

Each carries a `gdr` attribute of plain data, which is all that the judge knows of the case. Under xdist
the judge is in another process, or on another host.
"""

import inspect
import re
import warnings
from typing import Any, Literal

import pytest

from ..document import Finding
from ..node.codes import finding
from ..node.summary import headline
from ..node.target import Target
from .run import Run

Phase = Literal["setup", "call", "teardown"]


class CaseReporter:
    def __init__(self, item: pytest.Item, target: Target | None, run: Run) -> None:
        self.damaged = False
        self._item, self._target = item, target
        self._due: Phase | None = "setup"
        consumer = item.get_closest_marker("gdr_consumer")
        self._consumer = consumer.args[0] if consumer else None
        self._informs_only = self._consumer is not None and self._consumer not in run.settings.consumers
        self._node = target.node.name if target else run.sites[0].facts.name

    def not_applicable(self, reason: str) -> None:
        self._log(self._make("setup", "skipped", self._skip(reason)), {})

    def blocked(self, cause: Finding) -> None:
        report = self._make("setup", "skipped", self._skip(f"blocked by {headline(cause)}"))
        self._log(report, {"blocked_by": cause["code"]})

    def died(self, cause: str, stack: str, duration: float) -> None:
        report = self._make(self._due or "teardown", "failed", f"{cause}\n\n{stack}".strip())
        report.duration = duration
        # The worker wrote to the same capture files, and did not live to read them.
        if capture := self._item.config.pluginmanager.getplugin("capturemanager"):
            output = zip(("stdout", "stderr"), capture.read_global_capture(), strict=True)
            report.sections += [(f"Captured {name} {report.when}", text) for name, text in output if text]
        self._log(report, {})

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
        data, notes = content
        report = config.hook.pytest_report_from_serializable(config=config, data=data)
        self.damaged |= notes.pop("damaging", False)
        if blocked := notes.pop("blocked", None):
            cause = self._finding(*blocked)
            report.outcome, report.longrepr = ("skipped", self._skip(f"blocked by {headline(cause)}: {blocked[1]}"))
            notes.update(blocked_by=cause["code"], findings=[cause])
        self._log(report, notes)

    def finish(self) -> None:
        if self._due:
            self._log(self._make("teardown", "passed", None), {})

    def _log(self, report: pytest.TestReport, notes: dict[str, Any]) -> None:
        if type(report) is pytest.TestReport:  # not a subtest's
            self._due = (
                None
                if report.when == "teardown"
                else "call"
                if report.when == "setup" and report.passed
                else "teardown"
            )
        mark = self._item.get_closest_marker("gdr_diagnoses")
        diagnosis = notes.pop(
            "diagnosis", mark and report.failed and re.search(mark.args[1], message_of(report)) and mark.args[0]
        )
        if report.failed and self._informs_only:
            tolerate(report, message_of(report))
        elif report.failed and diagnosis:
            notes["findings"] = [self._finding(diagnosis, message_of(report), self._item.nodeid)]
        target, function = self._target, getattr(self._item, "function", None)
        report.gdr = {  # type: ignore[attr-defined]
            "node": self._node,
            "gpu": target.gpu.ordinal if target else None,
            "flavor": target.flavor.name if target and target.needs_gdrcopy else None,
            "claim": " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split()) if function else "",
            "consumer": self._consumer,
            **notes,
        }
        self._item.ihook.pytest_runtest_logreport(report=report)

    def _finding(self, code: str, evidence: str, case: str | None = None) -> Finding:
        return finding(self._node, code, evidence, self._target.gpu.ordinal if self._target else None, case)

    def _skip(self, reason: str) -> tuple[str, int, str]:
        return self._item.nodeid.partition("::")[0], (self._item.location[1] or 0) + 1, f"Skipped: {reason}"

    def _make(self, when: Phase, outcome: Literal["passed", "failed", "skipped"], detail: Any) -> pytest.TestReport:
        item = self._item
        return pytest.TestReport(item.nodeid, item.location, dict.fromkeys(item.keywords, 1), outcome, detail, when)


def tolerate(report: pytest.TestReport, reason: str) -> None:
    """Turn a failure into what pytest calls an expected one."""
    report.outcome, report.wasxfail = "skipped", reason


def message_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Why a report did not pass, in one line."""
    if reason := getattr(report, "wasxfail", None):
        text = reason.removeprefix("reason: ")
    elif isinstance(report.longrepr, tuple):
        text = report.longrepr[2].removeprefix("Skipped: ")
    else:
        crash = getattr(report.longrepr, "reprcrash", None)
        text = crash.message if crash else report.longreprtext
    return str(text).strip().partition("\n")[0][:500]
