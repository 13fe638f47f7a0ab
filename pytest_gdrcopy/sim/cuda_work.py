"""The CUDA driver's copies, kernels and events. Events read a clock that only modelled copies advance."""

import ctypes
import threading
import time
from types import SimpleNamespace
from typing import Any

from pytest_gdrcopy.cuda.kernels import STOP

from .cuda_memory import Memory, Refusal
from .faults.cuda import CudaFault
from .faults.speed import SpeedFault
from .world import World, take_until

_BYTES_PER_NS = {"local": 1400.0, "nvlink": 390.0, "pcie": 22.0}


class Work:
    def __init__(self, world: World, memory: Memory) -> None:
        self._world, self._memory = world, memory
        self._clock = 0.0
        self._kernels: list[threading.Thread] = []
        self._last_transfer: tuple[int, int, int] | None = None
        self._peers: set[tuple[int, int]] = set()
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 3)(self._copy_from_c)

    def cuMemcpy(self, to: int, source: int, size: int) -> None:
        started, self._last_transfer = time.perf_counter_ns(), None
        short = CudaFault.CUDA_COPY_DROPS_A_BYTE in self._world.faults and size != 4096 and self._memory.find(to)
        ctypes.memmove(self._memory.host_address(to, size), self._memory.host_address(source, size), size - bool(short))
        if self._world.flavor.published_rates:
            take_until(started, 6000 + size / 12)

    def cuMemsetD8(self, address: int, value: int, size: int) -> None:
        self._last_transfer = None
        ctypes.memset(self._memory.host_address(address, size), value, size)

    def cuGetProcAddress(self, name: bytes, version: int, flags: int) -> tuple[int | None, int]:
        return ctypes.cast({b"cuMemcpy": self._entry}[name], ctypes.c_void_p).value, 0

    def cuCtxEnablePeerAccess(self, context: int, flags: int) -> None:
        self._peers.add((self._memory.current.device, context - 1))

    def cuCtxDisablePeerAccess(self, context: int) -> None:
        self._peers.remove((self._memory.current.device, context - 1))

    def cuMemcpyAsync(self, to: int, source: int, size: int, stream: object) -> None:
        ends = {self._device_of(to), self._device_of(source), self._memory.current.device}
        if (to, source, size) != self._last_transfer:  # doing it again would change nothing
            self.cuMemcpy(to, source, size)
        self._last_transfer = to, source, size
        rate = _BYTES_PER_NS["local" if len(ends) == 1 else self._world.flavor.links or "pcie"]
        self._clock += size / rate * (4 if SpeedFault.SLOW_LINK in self._world.faults and ends == {1, 2} else 1)

    def cuStreamCreate(self, flags: int) -> object:
        return object()

    def cuStreamSynchronize(self, stream: object) -> None:
        while self._kernels:
            self._kernels.pop().join()

    def cuEventCreate(self, flags: int) -> object:
        return SimpleNamespace(time=None)

    def cuEventRecord(self, event: Any, stream: object) -> None:
        event.time = self._clock

    def cuEventElapsedTime(self, start: Any, end: Any) -> float:
        return float(end.time - start.time) / 1e6

    def cuModuleLoadData(self, image: bytes) -> bytes:
        return image

    def cuModuleGetFunction(self, module: bytes, name: bytes) -> bytes:
        if self._world.flavor.container:  # which has no JIT compiler
            raise Refusal(221)
        if b".entry " + name + b"(" not in module:
            raise Refusal(500)
        return name

    def cuLaunchKernel(self, function: bytes, *launch: Any) -> None:
        arguments = launch[-2][0]
        if function == b"ping_pong":
            flag, reply = (self._memory.host_address(address, 4) for address in arguments[:2])
            self._kernels.append(threading.Thread(target=_answer_pings, args=(flag, reply, arguments[-1] * 1e-9)))
            self._kernels[-1].start()
            return
        own = self._memory.current.device
        if any(peer != own and (own, peer) not in self._peers for peer in map(self._device_of, arguments[:2])):
            raise Refusal(700)
        self.cuMemcpyAsync(arguments[0], arguments[1], arguments[2], None)

    def cuStreamDestroy(self, thing: object) -> None:
        pass

    cuEventDestroy = cuModuleUnload = cuStreamDestroy

    def _device_of(self, address: int) -> int:
        block = self._memory.allocation_at(address).block
        return block.physical.offset // self._world.flavor.memory if block else int(self._memory.current.device)

    def _copy_from_c(self, to: int, source: int, size: int) -> int:
        try:
            self.cuMemcpy(to, source, size)
        except Refusal as refusal:
            return int(refusal.args[0])
        return 0


def _answer_pings(flag_address: int, reply_address: int, lifetime: float) -> None:
    flag, reply = ctypes.c_uint32.from_address(flag_address), ctypes.c_uint32.from_address(reply_address)
    deadline = time.monotonic() + lifetime
    while (value := flag.value) != STOP and time.monotonic() < deadline:
        reply.value = value
        time.sleep(0)  # the library's copy is Python here, and needs the interpreter
