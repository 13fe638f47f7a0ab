"""The kernels that run beside the CPU, each as a thread that does what its PTX does."""

import ctypes
import threading
import time
from collections.abc import Callable

from pytest_gdrcopy.cuda.kernels import STOP

from .world import take_until

Locate = Callable[[int, int], int]  # from a GPU's address and a size to where the simulator keeps those bytes
RUNNING: list["Resident"] = []  # in this process
# A flag in host memory is the control for the library's write, which is Python here and can take tens of microseconds.
# It must not be answered at once because the polling thread happened to be awake.
_POLLED_ANSWER_NS = 50_000


class Resident(threading.Thread):
    def __init__(self, locate: Locate, flags: list[int], reply: int, payload: int, words: int, lifetime: int) -> None:
        super().__init__()
        self._flags = [_words(locate, flag, 1) for flag in flags]
        self._reply, self._payload = _words(locate, reply, 2), _words(locate, payload, words)
        self._deadline = time.monotonic_ns() + lifetime
        self._answered, self._last, self._lock = 0, 0, threading.Lock()

    def run(self) -> None:
        while self.look(_POLLED_ANSWER_NS) and time.monotonic_ns() < self._deadline:
            time.sleep(1e-6)  # a real sleep: the library's copy is Python here, and needs the interpreter
        RUNNING.remove(self)

    def launch(self) -> "Resident":
        RUNNING.append(self)
        self.start()
        return self

    def look(self, answer_ns: int = 0) -> bool:
        """Poll once. A write through the library calls this too, so that its answer waits for no scheduler."""
        with self._lock:
            value = self._flags[self._answered % len(self._flags)][0]
            if self._last < value < STOP:
                self._answered, self._last = self._answered + 1, value
                take_until(time.perf_counter_ns(), answer_ns)
                self._answer(value)
            return bool(value != STOP)

    def _answer(self, value: int) -> None:
        raise NotImplementedError


class PingPong(Resident):
    def __init__(self, locate: Locate, flag: int, other_flag: int, reply: int, echo: int, *rest: int) -> None:
        super().__init__(locate, [flag, other_flag], reply, *rest)
        self._echo = _words(locate, echo, 1) if echo else None

    def _answer(self, value: int) -> None:
        if len(self._payload) and self._payload[-1] != value ^ STOP:
            self._reply[1] += 1
        self._reply[0] = value
        if self._echo:
            self._echo[0] = value


class Producer(Resident):
    def __init__(
        self, locate: Locate, flag: int, reply: int, payload: int, words: int, log: int, length: int, lifetime: int
    ) -> None:
        super().__init__(locate, [flag], reply, payload, words, lifetime)
        self._log = (ctypes.c_uint64 * length).from_address(locate(log, 8 * length))

    def _answer(self, value: int) -> None:
        self._payload[:] = [value] * len(self._payload)
        self._reply[0] = value
        if value < len(self._log):
            self._log[value] = time.monotonic_ns()


KERNELS: dict[bytes, Callable[..., Resident]] = {b"ping_pong": PingPong, b"producer": Producer}


def _words(locate: Locate, address: int, count: int) -> "ctypes.Array[ctypes.c_uint32]":
    return (ctypes.c_uint32 * count).from_address(locate(address, 4 * count) if count else 0)
