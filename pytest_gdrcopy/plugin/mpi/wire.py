"""Messages over MPI, the only use of mpi4py. No call blocks: a blocked one would spin, and could wait for ever."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import pytest

from pytest_gdrcopy.isolation.process import Child, flush_output
from pytest_gdrcopy.options.settings import CUDA_START_LIMIT

from .launcher import Launch

_FINALIZE_LIMIT = 60
_ADVICE = (
    "use the launcher of the MPI that mpi4py loads; "
    "with srun, add --mpi=pmix for Open MPI, or --mpi=pmi2 for MPICH (`srun --mpi=list` shows what there is)"
)


class Wire:
    def __init__(self, launch: Launch) -> None:
        self._mpi = mpi = _import_mpi()
        with _ended_after(CUDA_START_LIMIT, f"MPI did not start on every rank; {_ADVICE}"):
            level = mpi.Init_thread(mpi.THREAD_SERIALIZED)
        self._world = mpi.COMM_WORLD
        self._world.Set_errhandler(mpi.ERRORS_RETURN)
        self.rank: int = self._world.rank
        self.size: int = self._world.size
        self._sending: list[Any] = []
        self._arriving: dict[int, deque[Any]] = {}
        # MPI may hook free() and munmap(), so a fork must not find a thread inside it.
        self._lock = threading.Lock()
        os.register_at_fork(
            before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._lock.release
        )
        if (self.rank, self.size) != (launch.rank, launch.size):
            self.finalize()
            raise pytest.UsageError(
                f"--gdr-mpi: the launcher made this rank {launch.rank} of {launch.size} ({launch.variable}), "
                f"and MPI ({mpi.get_vendor()[0]}) calls it rank {self.rank} of {self.size}; {_ADVICE}"
            )
        if level < mpi.THREAD_SERIALIZED:
            self.finalize()
            raise pytest.UsageError("--gdr-mpi needs an MPI that offers MPI_THREAD_SERIALIZED; use another build")

    @property
    def is_busy(self) -> bool:
        """A long message moves only while both ends poll."""
        return bool(self._sending or any(self._arriving.values()))

    def send(self, rank: int, message: object) -> None:
        with self._lock, suppress(self._mpi.Exception):  # the rank is dead, and its silence will tell
            self._sending.append(self._world.isend(message, rank))

    def poll(self) -> list[tuple[int, object]]:
        """The messages that have arrived, each with its sender, and in that sender's order."""
        arrived, status = [], self._mpi.Status()
        with self._lock:
            self._sending = [request for request in self._sending if not self._test(request)[0]]
            with suppress(self._mpi.Exception):
                while message := self._world.improbe(status=status):
                    self._arriving.setdefault(status.source, deque()).append(message.irecv())
            for rank, requests in self._arriving.items():
                while requests and (state := self._test(requests[0]))[0]:
                    requests.popleft()
                    arrived.append((rank, state[1]))
        return arrived

    def finalize(self) -> None:
        """It waits for every rank and cannot be interrupted, so an alarm ends the process if it hangs."""
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_FINALIZE_LIMIT)
        self._mpi.Finalize()
        signal.alarm(0)

    def abort(self, status: int) -> NoReturn:
        """End every rank."""
        flush_output()
        time.sleep(0.5)  # for the launcher to pass our last lines on
        self._world.Abort(status)
        os._exit(status)

    def _test(self, request: Any) -> tuple[bool, object]:
        try:
            done, message = request.test()
        except self._mpi.Exception:
            return True, None
        return done, message


def _import_mpi() -> Any:
    try:
        import mpi4py
    except ImportError:
        raise pytest.UsageError("--gdr-mpi needs mpi4py: pip install 'pytest-gdrcopy[mpi]'") from None
    mpi4py.rc(initialize=False, finalize=False)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise pytest.UsageError(
            f"--gdr-mpi: mpi4py finds no MPI ({cause}); put your MPI's lib folder on LD_LIBRARY_PATH, "
            "as `module load` does, or name its library in MPI4PY_LIBMPI"
        ) from None
    if MPI.Is_initialized():
        raise pytest.UsageError("--gdr-mpi must start MPI itself, and a conftest.py or a plugin has; try --noconftest")
    return MPI


@contextmanager
def _ended_after(seconds: float, complaint: str) -> Iterator[None]:
    """MPI_Init waits for every rank and cannot be interrupted, so another process keeps the time, and says why."""

    def watch(_: object) -> None:
        time.sleep(seconds)
        os.write(2, f"--gdr-mpi: after {seconds:g} s, {complaint}\n".encode())
        os.kill(os.getppid(), signal.SIGKILL)

    with Child(watch):
        yield
