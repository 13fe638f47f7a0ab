"""The warm worker as the pytest process sees it."""

import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pytest

from pytest_gdrcopy.cuda import CudaError
from pytest_gdrcopy.host import Host
from pytest_gdrcopy.hostmem import memory_file
from pytest_gdrcopy.isolation.process import Child, ChildDied, ChildHung
from pytest_gdrcopy.options.settings import CUDA_START_LIMIT
from pytest_gdrcopy.target import Target

from .loop import WorkerLoop

_HARNESS_FRAME = re.compile(r'File ".*/(_pytest|pluggy|xdist|execnet|pytest_gdrcopy/plugin)/')


class WorkerHandle:
    def __init__(
        self, session: pytest.Session, make_host: Callable[[], Host], target: Target, warning_filters: list[Any]
    ) -> None:
        self.target = target
        self.last_words: str | None = None  # what went wrong as it stopped
        self._warm = False
        self._stacks = memory_file("stacks")
        self._child = Child(
            lambda channel: WorkerLoop(session, channel, make_host(), target, self._stacks, warning_filters).serve(),
            own_group=True,
        )

    def warm_up(self, with_peer: bool) -> CudaError | None:
        """Create the context. A cold start can be slow, so it has a limit of its own, outside any case's."""
        if not self._warm:
            self._send("warm_up", with_peer)
            error: CudaError | None = self._child.receive(CUDA_START_LIMIT)
            self._warm = error is None
            return error
        return None

    def run(self, index: int, next_index: int | None) -> Iterator[tuple[str, Any]]:
        """What the case reports, as it goes. Raises ChildDied if it crashes or hangs."""
        timeout = self.target.settings.timeout
        deadline = time.monotonic() + timeout
        self._send("run", index, next_index)
        try:
            while message := self._child.receive(deadline - time.monotonic()):
                yield message
        except ChildHung:
            os.kill(self._child.pid, signal.SIGABRT)  # it prints its stack on the way out
            with suppress(ChildDied):
                while True:
                    self._child.receive(1)
            raise ChildHung(f"timed out after {timeout:g} s") from None

    def stack(self) -> str:
        """Where it was when it died, without the harness."""
        text = os.pread(self._stacks, 1 << 16, 0).decode(errors="replace").partition("\nExtension modules:")[0]
        lines = []
        in_harness = False
        for line in text.splitlines():
            in_harness = line.startswith(" ") and (in_harness or bool(_HARNESS_FRAME.search(line)))
            if not in_harness and not line.startswith("Fatal Python error"):
                lines.append(line)
        return "\n".join(lines).strip()

    def stop(self, *, gently: bool) -> bool:
        """Gently, it first tears down its fixtures of wider scope. False means that it is stuck in the kernel."""
        try:
            if gently:
                self._send("retire")
                self.last_words = self._child.receive(self.target.settings.timeout)
            else:  # it may hold pins, and another process's last close of traditional ones can corrupt the kernel
                self._child.kill_descendants()
        except ChildDied as death:
            self.last_words = f"tearing down its fixtures, it {death}"
        finally:
            gone = self._child.kill(self.target.settings.timeout)
            os.close(self._stacks)
        return gone

    def _send(self, *request: object) -> None:
        with suppress(OSError):  # if it is dead, the receive says how it died
            self._child.channel.send(request)
