"""Runs each case in the warm worker, and replaces the worker after anything that could have damaged it."""

import gc
import time
import warnings
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from pytest_gdrcopy.bench.lock import hold_node_lock
from pytest_gdrcopy.isolation.process import ChildDied
from pytest_gdrcopy.node.diagnosis.whole_node import code_of_cuda_error
from pytest_gdrcopy.plugin.run import Run, target_of
from pytest_gdrcopy.requirements import PEER
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.codes.run import RunCode
from pytest_gdrcopy.results.findings import Finding, Inconclusive, finding
from pytest_gdrcopy.target import Target

from .handle import WorkerHandle
from .loop import WORKER
from .relay import CaseReporter


class Runner:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._worker: WorkerHandle | None = None
        self._indices: dict[pytest.Item, int] = {}
        self._last_with_a_peer: dict[tuple[str, int, str], int] = {}
        self._warning_filters: list[Any] = []
        self._node_lock: ExitStack | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._indices = {item: index for index, item in enumerate(session.items)}
        self._last_with_a_peer = {
            target.worker_key: index
            for item, index in self._indices.items()
            if (target := target_of(item)) and "gdr_peer" in getattr(item, "fixturenames", ()) and PEER.holds(target)
        }
        self._warning_filters = list(warnings.filters)
        gc.freeze()  # or each fork's collector would copy every page of what has been collected
        try:
            result = yield
            self._stop(gently=True)
            return result
        except (session.Failed, session.Interrupted):
            self._stop(gently=True)
            raise
        finally:
            self._stop(gently=False)
            if self._node_lock:
                self._node_lock.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if WORKER in self._config.stash:
            return None  # we are the worker, and pytest's own protocol takes it from here
        target = target_of(item)
        reporter = CaseReporter(item, target, self._run)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        if not (target and self._is_ruled_out(item, target, reporter)):
            self._run_in_worker(item, nextitem, target, reporter)
        reporter.finish()
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _is_ruled_out(self, item: pytest.Item, target: Target, reporter: CaseReporter) -> bool:
        needs = [need for mark in item.iter_markers("gdr_requires") for need in mark.args]
        # On a broken node the facts that requirements rest on are unknown, so blocked comes first.
        if cause := self._run.blocker(target):
            reporter.blocked(cause)
        elif unmet := [need.description for need in needs if not need.holds(target)]:
            reporter.not_applicable(f"needs {unmet[0]}")
        elif cause := self._run.blocker(target, tuple(code for need in needs for code in need.blocked_by)):
            reporter.blocked(cause)
        else:
            return False
        return True

    def _run_in_worker(
        self, item: pytest.Item, nextitem: pytest.Item | None, target: Target | None, reporter: CaseReporter
    ) -> None:
        if self._worker and not self._suits(target):
            self._stop(gently=True)
        if self._worker is None:
            chosen = target or self._run.targets(True)[0]
            self._worker = WorkerHandle(
                item.session, self._run.node_of(chosen).make_host, chosen, self._warning_filters
            )
        if target and (cause := self._prepare(self._worker, item, target)):
            self._run.node_of(target).findings.append(cause)
            reporter.blocked(cause)
            self._stop(gently=False)
            return
        stays = nextitem is not None and self._suits(target_of(nextitem))
        started = time.monotonic()
        try:
            for kind, content in self._worker.run(
                self._indices[item], self._indices[nextitem] if nextitem and stays else None
            ):
                reporter.relay(kind, content)
        except ChildDied as death:
            stack = self._worker.stack()
            self._stop(gently=False)
            reporter.died(f"the worker {death}", stack, time.monotonic() - started)
        except BaseException:
            self._stop(gently=False)
            raise
        else:
            if reporter.damaged:
                self._stop(gently=True)

    def _prepare(self, worker: WorkerHandle, item: pytest.Item, target: Target) -> Finding | None:
        """Get the context, and for a benchmark the node. Returns what stands in the way."""
        try:
            if item.get_closest_marker("gdr_benchmark") and not (self._node_lock or target.node.simulated):
                self._node_lock = hold_node_lock()
            error = worker.warm_up(with_peer=self._indices[item] <= self._last_with_a_peer.get(target.worker_key, -1))
        except Inconclusive as doubt:
            return finding(target.node.name, doubt.code, doubt.evidence)
        except ChildDied as death:
            return finding(
                target.node.name, GpuCode.CUDA_BROKEN, f"creating a context, the worker {death}", target.gpu.ordinal
            )
        if error:
            return finding(
                target.node.name, code_of_cuda_error(error.result, target.gpu), str(error), target.gpu.ordinal
            )
        return None

    def _suits(self, target: Target | None) -> bool:
        return self._worker is not None and (target is None or target.worker_key == self._worker.target.worker_key)

    def _stop(self, *, gently: bool) -> None:
        worker, self._worker = self._worker, None
        if worker is None:
            return
        node, gpu = self._run.node_of(worker.target), worker.target.gpu.ordinal
        if not worker.stop(gently=gently):
            node.findings.append(
                finding(node.facts.name, RunCode.WORKER_STUCK, "it outlived SIGKILL; its GPU is left alone", gpu)
            )
        elif worker.last_words:
            node.findings.append(finding(node.facts.name, RunCode.TEARDOWN_FAILED, worker.last_words, gpu))
