"""Inside the worker: run cases on request, and send what they report to the pytest process."""

import errno
import faulthandler
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from pytest_gdrcopy.cuda import CudaError
from pytest_gdrcopy.cuda.driver import OUT_OF_MEMORY
from pytest_gdrcopy.gdr import ClosedError, GdrError, MappingFault
from pytest_gdrcopy.host import Host
from pytest_gdrcopy.hostmem import keep_freed_heap
from pytest_gdrcopy.isolation.fork_server import PeerForkServer
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.isolation.process import Channel, ChildDied, flush_output
from pytest_gdrcopy.plugin import compat
from pytest_gdrcopy.plugin.notes import message_of
from pytest_gdrcopy.plugin.run import target_of
from pytest_gdrcopy.plugin.suite import in_suite
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.findings import Inconclusive
from pytest_gdrcopy.results.notes import CaseNotes
from pytest_gdrcopy.symptoms import finding_for
from pytest_gdrcopy.target import SMALL_BAR1, Target

from .own_benchmarks import own_benchmark

# Only the pytest process may talk to the terminal, to JUnit and to xdist.
_REPORTING_HOOKS = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_warning_recorded",
)


class WorkerLoop:
    def __init__(
        self,
        session: pytest.Session,
        channel: Channel,
        host: Host,
        target: Target,
        stacks: int,
        warning_filters: list[Any],
    ) -> None:
        faulthandler.enable(stacks, all_threads=True)
        keep_freed_heap()
        self.gpu_session = GpuSession(host, target)
        self.fork_server = PeerForkServer(self.gpu_session)
        self.notes = CaseNotes()  # what is added to them travels with the next report
        self._damaging = False
        self._session, self._config, self._channel = session, session.config, channel
        # We were forked in the middle of some test, whose own filters must not apply to the others.
        warnings.filters[:] = warning_filters  # type: ignore[index]
        compat.remove_hook_implementations(self._config, _REPORTING_HOOKS)
        self._config.stash[WORKER] = self
        self._registered = False
        self._config.pluginmanager.register(self)
        self._registered = True

    def serve(self) -> None:
        commands: dict[str, Callable[..., object]] = {
            "warm_up": self._warm_up,
            "run": self._run,
            "retire": self._retire,
        }
        with suppress(EOFError):
            while True:
                command, *arguments = self._channel.recv()
                answer = commands[command](*arguments)
                flush_output()
                self._channel.send(answer)

    def _warm_up(self, with_peer: bool) -> CudaError | None:
        with ThreadPoolExecutor(1) as meanwhile:
            if with_peer:  # if this fails, the first case that needs the peer meets the error again
                meanwhile.submit(lambda: self.fork_server.peer().gpu.free_memory())
            try:
                self.gpu_session.gpu.free_memory()
            except CudaError as error:
                return error
        return None

    def _run(self, index: int, next_index: int | None) -> None:
        items = self._session.items
        try:
            following = None if next_index is None else items[next_index]
            self._config.hook.pytest_runtest_protocol(item=items[index], nextitem=following)
        except pytest.exit.Exception as stop:
            self._channel.send(("exit", (stop.msg, stop.returncode)))
        except KeyboardInterrupt:
            self._channel.send(("exit", ("KeyboardInterrupt", None)))

    def _retire(self) -> str | None:
        try:
            compat.tear_down_for(self._session, None)
        except (Exception, pytest.fail.Exception) as error:
            return f"tearing down its fixtures raised {error!r}"
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """The last test's `nextitem` may have been ruled out, and so never sent here."""
        compat.tear_down_for(self._session, item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        error = call.excinfo.value if call.excinfo else None
        if call.excinfo and isinstance(error, _SELF_EXPLANATORY):
            _cut_at_the_binding(call.excinfo.tb)
        report = yield
        if in_suite(item) and isinstance(error, CudaError) and error.result == OUT_OF_MEMORY:
            error = Inconclusive(GpuCode.GPU_FULL, str(error))
        if in_suite(item) and isinstance(error, GdrError) and self._lost_bar1_to_others(error):
            error = Inconclusive(GpuCode.BAR1_FULL, str(error))
        target = target_of(item)
        if target and isinstance(error, Inconclusive):
            self.notes.blocked_by = error.code.value
            self.notes.findings.append(target.finding(error.code, error.evidence))
        elif target and report.failed:
            self.notes.findings += filter(
                None, [finding_for(item, target, error, message_of(report), in_suite=in_suite(item))]
            )
        # An expected failure that the test announced itself leaves no damage behind.
        self._damaging = report.failed or not (error is None or isinstance(error, _ANNOUNCED))
        if call.when == "call" and (timed := own_benchmark(item, target, self.gpu_session.target.node)):
            self.notes.timed.append(timed)
        return report

    def _lost_bar1_to_others(self, error: GdrError) -> bool:
        gpu = self.gpu_session.target.gpu
        contested = gpu.other_processes != 0 and gpu.bar1_total is not None and gpu.bar1_total <= SMALL_BAR1
        return contested and error.call.startswith("gdr_pin_buffer") and error.errno == errno.ENOMEM

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        report.user_properties = [(name, _plain(value)) for name, value in report.user_properties]
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        flush_output()
        self._channel.send(("report", (data, self.notes, self._damaging)))
        self.notes.findings, self.notes.timed, self.notes.recorded, self.notes.blocked_by = [], [], "", None

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if not self._registered:  # pluggy replays the run's earlier warnings to a new plugin
            return
        # A class that was defined in a test cannot be pickled, so send its nearest base that can.
        category = next(base for base in warning_message.category.__mro__ if "<" not in base.__qualname__)
        where = warning_message.filename, warning_message.lineno
        self._channel.send(("warning", (str(warning_message.message), category, *where)))


# The bindings' own frames would only bury these.
_SELF_EXPLANATORY = ChildDied, ClosedError, CudaError, GdrError, MappingFault
_BINDINGS = tuple(str(Path(__file__).parents[2] / name) + "/" for name in ("cuda", "gdr", "isolation"))
_ANNOUNCED = pytest.skip.Exception, pytest.xfail.Exception
WORKER = pytest.StashKey[WorkerLoop]()


def _cut_at_the_binding(entry: TracebackType) -> None:
    while (inner := entry.tb_next) and not inner.tb_frame.f_code.co_filename.startswith(_BINDINGS):
        entry = inner
    entry.tb_next = None


def _plain(value: object) -> object:
    return value if type(value) in (str, int, float, bool, type(None)) else str(value)
