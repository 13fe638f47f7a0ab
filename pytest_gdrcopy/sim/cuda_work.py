"""The CUDA driver's copies, kernels and events. Events read a stream's clock, which only modelled copies advance."""

import ctypes
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .counters import Counters
from .cuda_memory import Memory, Refusal
from .faults.cuda import CudaFault
from .faults.node import NodeFault
from .faults.speed import SpeedFault
from .litmus import Litmus
from .resident import Kernel, PingPong, Producer
from .world import World, take_until

_BYTES_PER_NS = {"local": 1400.0, "nvlink": 390.0, "pcie": 22.0}
_WORD = ctypes.c_uint64
_RESIDENT: dict[bytes, Callable[..., Kernel]] = {
    b"ping_pong": PingPong,
    b"producer": Producer,
    b"litmus": Litmus,
    b"counters": Counters,
}


@dataclass
class SimStream:
    clock: float = 0
    last_transfer: tuple[int, ...] = ()
    kernels: list[Kernel] = field(default_factory=list)


class Work:
    def __init__(self, world: World, memory: Memory) -> None:
        self._world, self._memory = world, memory
        self._peers: set[tuple[int, int]] = set()
        self._events: dict[int, float] = {}
        self._event_numbers = itertools.count(1)
        self._entry_points = {
            b"cuMemcpy": _for_c(self.cuMemcpy, _WORD, _WORD, _WORD),
            b"cuMemsetD8": _for_c(self.cuMemsetD8, _WORD, ctypes.c_ubyte, _WORD),
            b"cuMemAlloc": _for_c(
                lambda to, size: to.__setitem__(0, memory.cuMemAlloc(size)), ctypes.POINTER(_WORD), _WORD
            ),
            b"cuMemFree": _for_c(memory.cuMemFree, _WORD),
            b"cuCtxSynchronize": _for_c(lambda: None),
            b"cuEventElapsedTime": _for_c(self._elapsed_time, ctypes.POINTER(ctypes.c_float), _WORD, _WORD),
        }

    def cuMemcpy(self, to: int, source: int, size: int) -> None:
        started = time.perf_counter_ns()
        short = CudaFault.CUDA_COPY_DROPS_A_BYTE in self._world.faults and size != 4096 and self._memory.find(to)
        ctypes.memmove(self._memory.host_address(to, size), self._memory.host_address(source, size), size - bool(short))
        self._memory.after_copy(to, source, size)
        if self._world.flavor.published_rates:
            take_until(started, 6000 + size / 12)

    def cuMemsetD8(self, address: int, value: int, size: int) -> None:
        ctypes.memset(self._memory.host_address(address, size), value, size)

    def cuGetProcAddress(self, name: bytes, version: int, flags: int) -> tuple[int | None, int]:
        return ctypes.cast(self._entry_points[name], ctypes.c_void_p).value, 0

    def cuCtxEnablePeerAccess(self, context: int, flags: int) -> None:
        self._peers.add((self._memory.current.device, context - 1))

    def cuCtxDisablePeerAccess(self, context: int) -> None:
        self._peers.remove((self._memory.current.device, context - 1))

    def cuMemcpyAsync(self, to: int, source: int, size: int, stream: SimStream) -> None:
        memory = self._memory
        ends = {memory.device_of(to), memory.device_of(source), memory.current.device}
        lost = NodeFault.PEER_COPIES_LOST in self._world.faults and len(ends) > 1
        if not lost and (to, source, size) != stream.last_transfer:  # doing it again would change nothing
            self.cuMemcpy(to, source, size)
        stream.last_transfer = to, source, size
        link = "local" if len(ends) == 1 else "nvlink" if all(map(self._world.has_nvlinks, ends)) else "pcie"
        rate = memory.fabric_rate(to, source) or _BYTES_PER_NS[link]
        stream.clock += size / rate * (4 if SpeedFault.SLOW_LINK in self._world.faults and ends == {1, 2} else 1)

    def cuStreamCreate(self, flags: int) -> SimStream:
        return SimStream()

    def cuStreamSynchronize(self, stream: SimStream) -> None:
        stream.last_transfer = ()
        while stream.kernels:
            stream.kernels.pop().join()

    def cuEventCreate(self, flags: int) -> int:
        return next(self._event_numbers)

    def cuEventRecord(self, event: int, stream: SimStream) -> None:
        self._events[event] = stream.clock

    def cuEventDestroy(self, event: int) -> None:
        self._events.pop(event, None)

    def cuEventElapsedTime(self, start: int, end: int) -> None:
        raise RuntimeError('Function "cuEventElapsedTime_v2" not found')  # as on drivers before 570

    def cuModuleLoadData(self, image: bytes) -> bytes:
        return image

    def cuModuleGetFunction(self, module: bytes, name: bytes) -> bytes:
        if self._world.flavor.container:  # which has no JIT compiler
            raise Refusal(221)
        if b".entry " + name + b"(" not in module:
            raise Refusal(500)
        return name

    def cuLaunchKernel(self, function: bytes, *launch: Any) -> None:
        stream, arguments = launch[-3], launch[-2][0]
        if function in _RESIDENT:
            stream.kernels.append(_RESIDENT[function](self._memory.host_address, *arguments).launch())
            return
        own = self._memory.current.device
        if any(peer != own and (own, peer) not in self._peers for peer in map(self._memory.device_of, arguments[:2])):
            raise Refusal(700)
        self.cuMemcpyAsync(arguments[0], arguments[1], arguments[2], stream)

    def cuStreamDestroy(self, thing: object) -> None:
        pass

    cuModuleUnload = cuStreamDestroy

    def _elapsed_time(self, milliseconds: Any, start: int, end: int) -> None:
        milliseconds[0] = (self._events[end] - self._events[start]) / 1e6


def _for_c(function: Callable[..., None], *parameters: Any) -> Any:
    def call(*arguments: Any) -> int:
        try:
            function(*arguments)
        except Refusal as refusal:
            return int(refusal.args[0])
        return 0

    return ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(call)
