"""Our own PTX, loaded through the driver, and the stream and events that run and time it."""

import ctypes
import enum
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from typing import Any

from cuda.bindings import driver as cu

from .device import Device
from .driver import CudaError

STOP = 0xFFFFFFFF  # the flag that ends a resident kernel
EDGE, MARK = 128, 0x55  # litmus.ptx watches so many bytes at each end of a copy, for this byte
_CUDA_ABI = 12000
_ELAPSED_TIME = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_float), ctypes.c_void_p, ctypes.c_void_p)
# The PTX type and registers of one access, by its width in bits.
_ACCESSES = {
    32: ("u32", "%a{n}"),
    64: ("v2.u32", "{{%a{n}, %b{n}}}"),
    128: ("v4.u32", "{{%a{n}, %b{n}, %c{n}, %d{n}}}"),
}


class Kind(enum.IntEnum):
    """The trials of litmus.ptx, as it and native/_trial.h number them."""

    ARRIVAL = 0
    WRITE_ORDER = 1
    ONCE = 2
    NEIGHBOURS = 3
    READ_ORDER = 4
    WORD_WRITES = 5
    WORD_READS = 6


class KernelUnavailable(Exception):
    """The GPU or its driver cannot load our PTX, which says nothing about GDRCopy."""


def ptx_of(entry: str) -> str:
    return files(__package__).joinpath(f"{entry}.ptx").read_text()


def copy_ptx(bits: int) -> str:
    kind, registers = _ACCESSES[bits]
    text = ptx_of("copy")
    for n in range(4):
        text = text.replace(f"VALUE{n}", registers.format(n=n))
    return text.replace("ACCESS_TYPE", kind).replace("ACCESS_BYTES", str(bits // 8))


def entry_point(device: Device, name: str) -> int:
    """The address of the driver's function as CUDA 12.0 has it, which every driver that we support can give."""
    address = int(device.call("cuGetProcAddress", name.encode(), _CUDA_ABI, 0)[0] or 0)
    if not address:
        raise CudaError(name, (), None, "the driver does not have it")
    return address


class Stream:
    def __init__(self, device: Device, cleanup: ExitStack) -> None:
        self._device, self._cleanup = device, cleanup
        self._stream = device.call("cuStreamCreate", int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        cleanup.callback(device.call, "cuStreamDestroy", self._stream)

    def load(self, ptx: str, entry: str) -> Any:
        try:
            module = self._device.call("cuModuleLoadData", ptx.encode() + b"\0")
            self._cleanup.callback(self._device.call, "cuModuleUnload", module)
            return self._device.call("cuModuleGetFunction", module, entry.encode())
        except CudaError as error:
            raise KernelUnavailable(f"this GPU cannot load the {entry} kernel: {error}") from None

    def load_resident(self, entry: str) -> Any:
        """Load one of our kernels that run beside the CPU."""
        if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1":
            raise KernelUnavailable("with CUDA_LAUNCH_BLOCKING=1, no kernel runs beside the CPU")
        return self.load(ptx_of(entry), entry)

    def launch(self, function: Any, blocks: int, threads: int, *arguments: int) -> None:
        """Every parameter of our kernels is 64 bits wide."""
        typed = (arguments, (ctypes.c_ulonglong,) * len(arguments))
        self._device.call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, self._stream, typed, 0)

    def copy(self, to: int, source: int, size: int) -> None:
        self._device.call("cuMemcpyAsync", to, source, size, self._stream)

    def wait(self) -> None:
        self._device.call("cuStreamSynchronize", self._stream)

    def time(self, enqueue: Callable[[], None], count: int) -> list[float]:
        """The GPU's own time for each of `count` runs of `enqueue`, in nanoseconds."""
        call = self._device.call
        with ExitStack() as cleanup:
            events = [call("cuEventCreate", 0) for _ in range(count + 1)]
            for event in events:
                cleanup.callback(call, "cuEventDestroy", event)
            for event in events:
                enqueue()  # the first run is untimed: it keeps the GPU busy while we queue the rest
                call("cuEventRecord", event, self._stream)
            self.wait()
            return [self._between(*events[i : i + 2]) for i in range(count)]

    def _between(self, start: Any, end: Any) -> float:
        # cuda-bindings 13 asks for CUDA 12.8's version of this call, which drivers before 570 lack.
        elapsed_time, milliseconds = _ELAPSED_TIME(entry_point(self._device, "cuEventElapsedTime")), ctypes.c_float()
        if result := elapsed_time(ctypes.byref(milliseconds), int(start), int(end)):
            raise CudaError("cuEventElapsedTime", (), result, f"CUresult ({result})")
        return 1e6 * milliseconds.value


@contextmanager
def open_stream(device: Device) -> Iterator[Stream]:
    """A stream that has drained, and whose modules are unloaded, when the block ends."""
    with ExitStack() as cleanup:
        stream = Stream(device, cleanup)
        try:
            yield stream
        finally:
            stream.wait()
