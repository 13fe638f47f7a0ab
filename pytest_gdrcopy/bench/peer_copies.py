"""Copies between two GPUs, or within one, timed by the GPU's own events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from pytest_gdrcopy.cuda import Buffer, CudaError, Device
from pytest_gdrcopy.cuda.driver import PEER_ACCESS_ALREADY_ENABLED
from pytest_gdrcopy.cuda.kernels import Stream, copy_ptx, open_stream

from .samples import Timing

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
    return device is peer or bool(device.driver.call("cuDeviceCanAccessPeer", device.handle, peer.handle))


@contextmanager
def peer_access(device: Device, peer: Device) -> Iterator[None]:
    if device is peer:
        yield
        return
    context = peer.make_current()
    try:
        device.call("cuCtxEnablePeerAccess", context, 0)
    except CudaError as error:
        if error.result != PEER_ACCESS_ALREADY_ENABLED:
            raise
    try:
        yield
    finally:
        device.call("cuCtxDisablePeerAccess", context)


def copier(device: Device, stream: Stream, method: Method) -> Callable[[int, int, int], None]:
    """A function that enqueues one copy: to, source, size."""
    if not method.bits:
        return stream.copy
    kernel, blocks = stream.load(copy_ptx(method.bits), "copy"), device.attribute("MULTIPROCESSOR_COUNT")
    return lambda to, source, size: stream.launch(kernel, blocks, method.threads, to, source, size, _KERNEL_LIFETIME_NS)


def time_transfer(device: Device, method: Method, to: Buffer, source: Buffer, seconds: float) -> Timing:
    """`device` does the copying, whichever GPUs the buffers are on."""
    with open_stream(device) as stream:
        enqueue = partial(copier(device, stream, method), to.address, source.address, to.size)
        warm_up = stream.time(enqueue, 1)[0]
        count = max(_LEAST_COPIES, min(_MOST_COPIES, int(seconds * 1e9 / max(warm_up, 1))))
        return Timing.of_single_calls(stream.time(enqueue, count))
