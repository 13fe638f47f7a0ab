"""Examining the nodes, while pytest collects: both take about as long, and only one of them needs a CPU."""

from collections.abc import Generator

import pytest

from pytest_gdrcopy.node.summary import describe_node
from pytest_gdrcopy.node.under_test import Examination, examine
from pytest_gdrcopy.results.facts import Step
from pytest_gdrcopy.text import printable

from .run import Run
from .suite import import_suite_ahead


class Examining:
    """Collection starts from a node's outline. The facts are whole before any hook may choose among the items."""

    def __init__(self, config: pytest.Config, run: Run, *, collects: bool) -> None:
        self._config, self._run, self._collects = config, run, collects
        self._under_way: Examination | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        run = self._run
        if run.examined:
            return
        *others, last = run.nodes
        for node in others:
            examine(node, run.settings)
        self._under_way = Examination(last, run.settings)
        self._config.add_cleanup(self._under_way.close)
        import_suite_ahead()
        self._under_way.outline()
        absent = [problem for node in run.nodes for problem in node.facts.problems if problem.step is Step.SELECT]
        if absent and not (run.remote or run.job):
            raise pytest.UsageError(f"--gdr-gpu: {absent[0].message}")
        # The real NCCL is started in a fork, which must not inherit one that a test module has loaded.
        if not self._collects or "nccl" in run.settings.consumers:
            self._finish()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None]:
        self._finish()
        yield

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """A collection that fails, or that another plugin takes over, never gets to modify its items."""
        try:
            result = yield
        except Exception:
            self._finish()
            raise
        self._finish()
        return result

    def pytest_report_header(self) -> list[str]:
        return [] if self._collects else self._description()

    def pytest_report_collectionfinish(self) -> list[str]:
        has_a_header = self._config.get_verbosity() >= 0 and not self._config.getoption("no_header", False)
        return self._description() if has_a_header and not self._under_way else []

    def _finish(self) -> None:
        if examination := self._under_way:
            examination.finish()
            self._run.refresh_targets()
            self._under_way = None

    def _description(self) -> list[str]:
        nodes = [] if self._run.remote else self._run.nodes
        return [printable(line) for node in nodes for line in describe_node(node.facts)]
