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

from ..cuda import CudaError
from ..cuda.driver import OUT_OF_MEMORY
from ..gdr import ClosedError, GdrError, MappingFault
from ..host import Host
from ..hostmem import keep_freed_heap
from ..isolation.nursery import Nursery
from ..isolation.process import Channel, ChildDied, flush_output
from ..isolation.workbench import Workbench
from ..node.codes import Inconclusive
from ..node.experiments import SMALL_BAR1
from ..node.target import Target
from .suite import in_suite

# Only the pytest process may talk to the terminal, to JUnit and to xdist.
_REPORTING_HOOKS = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_warning_recorded",
)


class Server:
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
        self.workbench = Workbench(host, target)
        self.nursery = Nursery(self.workbench)
        self.notes: dict[str, Any] = {}  # they travel with the next report
        self._session, self._config, self._channel = session, session.config, channel
        # We were forked in the middle of some test, whose own filters must not apply to the others.
        warnings.filters[:] = warning_filters  # type: ignore[index]
        for name in _REPORTING_HOOKS:
            hook = getattr(self._config.hook, name)
            for implementation in hook.get_hookimpls():
                hook._remove_plugin(implementation.plugin)
        self._config.stash[SERVER] = self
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
                meanwhile.submit(lambda: self.nursery.peer().gpu.free_memory())
            try:
                self.workbench.gpu.free_memory()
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
            self._session._setupstate.teardown_exact(None)
        except (Exception, pytest.fail.Exception) as error:
            return f"tearing down its fixtures raised {error!r}"
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """The test that the last one was told would follow may have been ruled out, and never sent here."""
        self._session._setupstate.teardown_exact(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        error = call.excinfo.value if call.excinfo else None
        if call.excinfo and isinstance(error, _SELF_EXPLANATORY):
            _cut_at_the_binding(call.excinfo.tb)
        report = yield
        if in_suite(item) and isinstance(error, CudaError) and error.result == OUT_OF_MEMORY:
            error = Inconclusive("gpu-full", str(error))
        if in_suite(item) and isinstance(error, GdrError) and self._lost_bar1_to_others(error):
            error = Inconclusive("bar1-full", str(error))
        if isinstance(error, Inconclusive):
            self.notes["blocked"] = error.code, error.evidence
        elif isinstance(error, GdrError) and error.hint and error.errno and not in_suite(item):
            self.notes["diagnosis"] = "misuse"
        # An expected failure that the test announced itself leaves no damage behind.
        self.notes["damaging"] = report.failed or not (error is None or isinstance(error, _ANNOUNCED))
        own = getattr(item, "funcargs", {}).get("benchmark") if call.when == "call" else None
        if stats := getattr(own, "stats", None):
            self.notes["benchmark"] = {"seconds": list(stats.stats.data), "group": stats.group}
        return report

    def _lost_bar1_to_others(self, error: GdrError) -> bool:
        gpu = self.workbench.target.gpu
        contested = gpu.other_processes != 0 and gpu.bar1_total is not None and gpu.bar1_total <= SMALL_BAR1
        return contested and error.call.startswith("gdr_pin_buffer") and error.errno == errno.ENOMEM

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        report.user_properties = [(name, _plain(value)) for name, value in report.user_properties]
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        flush_output()
        self._channel.send(("report", (data, self.notes)))
        self.notes = {}

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if not self._registered:  # pluggy replays the run's earlier warnings to a new plugin
            return
        # A class that was defined in a test cannot be pickled, so send its nearest base that can.
        category = next(base for base in warning_message.category.__mro__ if "<" not in base.__qualname__)
        where = warning_message.filename, warning_message.lineno
        self._channel.send(("warning", (str(warning_message.message), category, *where)))


# The bindings' own frames would only bury these.
_SELF_EXPLANATORY = ChildDied, ClosedError, CudaError, GdrError, MappingFault
_BINDINGS = tuple(str(Path(__file__).parent.with_name(name)) + "/" for name in ("cuda", "gdr", "isolation"))
_ANNOUNCED = pytest.skip.Exception, pytest.xfail.Exception
SERVER = pytest.StashKey[Server]()


def _cut_at_the_binding(entry: TracebackType) -> None:
    while (inner := entry.tb_next) and not inner.tb_frame.f_code.co_filename.startswith(_BINDINGS):
        entry = inner
    entry.tb_next = None


def _plain(value: object) -> object:
    return value if type(value) in (str, int, float, bool, type(None)) else str(value)
