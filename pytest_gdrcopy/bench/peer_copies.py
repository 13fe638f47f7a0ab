"""Copies between two GPUs, or within one, timed by the GPU's own events."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pytest_gdrcopy.cuda import Buffer, CudaError, Device
from pytest_gdrcopy.cuda.driver import PEER_ACCESS_ALREADY_ENABLED
from pytest_gdrcopy.cuda.kernels import copy_ptx, open_stream

from .timing import Timing

_KERNEL_LIFETIME_NS = 10**10
_MOST_COPIES, _LEAST_COPIES = 16, 3


class Method(NamedTuple):
    bits: int = 0  # 0 is cuMemcpyAsync
    threads: int = 0  # for each SM

    @property
    def name(self) -> str:
        return f"kernel_{self.bits}bit_{self.threads}" if self.bits else "memcpy"


DEFAULT_METHODS = Method(), Method(128, 512)
ALL_METHODS = Method(), *(Method(bits, threads) for bits in (32, 64, 128) for threads in (32, 128, 512))


def can_reach(device: Device, peer: Device) -> bool:
    return device is peer or bool(device.driver.call("cuDeviceCanAccessPeer", device._handle, peer._handle))


@contextmanager
def peer_access(device: Device, peer: Device) -> Iterator[None]:
    if device is peer:
        yield
        return
    context = peer._enter()
    try:
        device.call("cuCtxEnablePeerAccess", context, 0)
    except CudaError as error:
        if error.result != PEER_ACCESS_ALREADY_ENABLED:
            raise
    try:
        yield
    finally:
        device.call("cuCtxDisablePeerAccess", context)


def time_transfer(device: Device, method: Method, to: Buffer, source: Buffer, seconds: float) -> Timing:
    """`device` does the copying, whichever GPUs the buffers are on."""
    with open_stream(device) as stream:
        kernel = stream.load(copy_ptx(method.bits), "copy") if method.bits else None
        blocks = device.attribute("MULTIPROCESSOR_COUNT")

        def enqueue() -> None:
            if kernel is None:
                stream.copy(to.address, source.address, to.size)
            else:
                stream.launch(kernel, blocks, method.threads, to.address, source.address, to.size, _KERNEL_LIFETIME_NS)

        warm_up = stream.time(enqueue, 1)[0]
        count = max(_LEAST_COPIES, min(_MOST_COPIES, int(seconds * 1e9 / max(warm_up, 1))))
        return Timing.of_single_calls(stream.time(enqueue, count))
