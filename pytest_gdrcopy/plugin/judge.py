"""Ends a run with a verdict: the findings and rules as cases of their own, the report, and the exit status."""

import dataclasses
from collections.abc import Generator, Iterator
from typing import Any, Literal

import pytest

from ..bench.analysis import analyse
from ..document import Finding, Report, Rule
from ..node.codes import finding
from ..node.facts import NodeFacts
from ..node.summary import explain
from ..verdict import EXIT_STATUS, counting, judge_report
from . import terminal
from .benchmarks import BenchmarkBridge
from .ledger import Ledger
from .output import Output
from .reporting import message_of, tolerate
from .run import Run


class Judge:
    def __init__(self, config: pytest.Config, run: Run, output: Output, gate: Any) -> None:
        self._config, self._run, self._output, self._gate = config, run, output, gate
        self._ledger = Ledger()
        self._benchmarks = BenchmarkBridge(config, run.settings)
        self._report: Report | None = None
        self._judging = not any(
            config.getoption(o, False) for o in ("collectonly", "showfixtures", "show_fixtures_per_test")
        )

    def pytest_sessionstart(self) -> None:
        self._benchmarks.start()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._report:
            return  # one of our own closing cases
        # xdist makes the report of a crashed worker by itself.
        about = getattr(report, "gdr", None) or {"node": self._nodes()[0].name}
        case_id = about.get("id", report.nodeid)
        if report.failed and self._gate and (reason := self._gate.case_waiver(case_id)):
            tolerate(report, f"waived ({reason}): {message_of(report)}")
            about["waived"] = True
        self._ledger.record(report, case_id, about)
        self._ledger.measurements += self._benchmarks.replay(report, about)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._ledger.record_collection_error(self._nodes()[0].name, report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        complete = False
        try:
            result = yield
            complete = True
            return result
        finally:
            if self._judging:
                for name, outcome, text in _closing_cases(self._conclude(complete)):
                    self._announce(session, name, outcome, text)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._judging or (session.exitstatus == pytest.ExitCode.USAGE_ERROR and not self._report):
            return
        report = self._report or self._conclude(complete=False)
        # pytest's own reasons for not passing stand, unless the node has failed.
        if report["verdict"] == "fail" or session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = EXIT_STATUS[report["verdict"]]
        if not self._output.write(report, self._benchmarks.document()):
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        yield
        if self._report:
            terminal.summarize(terminalreporter, self._report, self._run, self._output.note)

    def _nodes(self) -> list[NodeFacts]:
        return [site.facts for site in self._run.sites]

    def _conclude(self, complete: bool) -> Report:
        nodes, ledger = self._nodes(), self._ledger
        report = self._output.blank_report([dataclasses.asdict(node) for node in nodes])
        report.update(
            {
                "complete": complete,
                "claims": ledger.claims,
                "cases": ledger.cases,
                "consumers": ledger.consumers([node.name for node in nodes], self._run.settings.consumers),
                "measurements": ledger.measurements,
                "findings": _without_repeats(self._findings(complete)),
            }
        )
        if self._gate:
            self._gate.judge(report, sorted(self._run.deselected))
        report["rules"] += [*self._benchmarks.rules(nodes[0].name), *_untested_consumers(report)]
        report["verdict"], report["reason"] = judge_report(report)
        self._report = report
        return report

    def _findings(self, complete: bool) -> Iterator[Finding]:
        for site in self._run.sites:
            node = site.facts
            own = [m for m in self._ledger.measurements if m["node"] == node.name]
            yield from site.findings
            if not self._run.remote:
                yield from site.errors_since_the_probe()
            yield from analyse(node, own)
            if self._run.settings.benchmarks and complete and not own and not counting(site.findings, "error"):
                yield finding(node.name, "nothing-measured", "no benchmark was selected, or none applied")
        yield from self._ledger.findings

    def _announce(
        self, session: pytest.Session, name: str, outcome: Literal["passed", "failed", "skipped"], text: str
    ) -> None:
        """Report a finding or a rule as a test, so that every other plugin sees it."""
        hook, (group, _, title) = self._config.hook, name.partition("::")
        location = group, None, title
        detail: Any = {"passed": None, "failed": text, "skipped": (group, 1, f"Skipped: {text}")}[outcome]
        session.testscollected += 1
        hook.pytest_runtest_logstart(nodeid=name, location=location)
        hook.pytest_runtest_logreport(report=pytest.TestReport(name, location, {}, outcome, detail, "call"))
        hook.pytest_runtest_logreport(report=pytest.TestReport(name, location, {}, "passed", None, "teardown"))
        hook.pytest_runtest_logfinish(nodeid=name, location=location)


def _closing_cases(report: Report) -> Iterator[tuple[str, Literal["passed", "failed", "skipped"], str]]:
    def named(node: str, name: str) -> str:
        return f"{node}/{name}" if report["other_nodes"] else name

    for error in counting(report["findings"], "error"):
        where = "" if error["gpu"] is None else f"[gpu{error['gpu']}]"
        yield named(error["node"], f"doctor::{error['code']}{where}"), "failed", explain(error)
    for rule in report["rules"]:
        outcome = rule["outcome"]
        yield (named(rule["node"], rule["id"]), "skipped" if outcome == "not_applicable" else outcome, rule["message"])


def _untested_consumers(report: Report) -> Iterator[Rule]:
    """A consumer that the user named must not pass by being deselected."""
    judged = {(rule["node"], rule["id"]) for rule in report["rules"]}
    blocked = {case["node"] for case in report["cases"] if case["outcome"] == "blocked"}
    for row in report["consumers"] if report["complete"] else []:
        name = f"policy::consumer[{row['name']}]"
        if (
            row["required"]
            and row["verdict"] == "untested"
            and row["node"] not in blocked
            and (row["node"], name) not in judged
        ):
            yield Rule(
                node=row["node"], id=name, outcome="failed", message=f"{row['name']} must work, and {row['detail']}"
            )


def _without_repeats(findings: Iterator[Finding]) -> list[Finding]:
    """One finding for each code and GPU. Those that no case showed keep all their evidence."""
    merged: dict[tuple[str, str, int | None], Finding] = {}
    for new in findings:
        first = merged.setdefault((new["node"], new["code"], new["gpu"]), new.copy())
        if not new["case"] and new["evidence"] not in first["evidence"] and len(first["evidence"]) < 1000:
            first["evidence"] += f"; {new['evidence']}"
    return list(merged.values())
