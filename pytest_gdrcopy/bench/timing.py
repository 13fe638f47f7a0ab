"""The method of every CPU-side measurement: warm up, time buckets for the median and single calls for the tail."""

import enum
import functools
import operator
import statistics
from array import array
from collections.abc import Callable
from typing import NamedTuple

from pytest_gdrcopy.cuda import Buffer, CudaError, Device
from pytest_gdrcopy.cuda.kernels import entry_point
from pytest_gdrcopy.gdr import Connection, Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.native import _timing
from pytest_gdrcopy.results.figures import API_CALLS, READ, WRITE

from .routes import Route
from .samples import Timing

Clocking = tuple[int, int, int, int, int]
Loop = Callable[[Clocking], int]  # runs a native loop, and returns how many samples it took

EVICTION_BYTE = 0xC3
_BUCKET_NS = 20_000  # a thousand times the cost of reading the clock
_SAMPLES_A_SECOND, _MOST_SAMPLES = 200_000, 20_000
# A source of mebibytes takes many passes to settle in the last-level cache, and is far slower until then.
_SETTLING_WRITES, _SETTLING_ROUNDS = 32, 10  # so many at most, in the time of so many rounds
FROM_CACHE_NS = 250  # no read that crosses PCIe is this quick


class Copy(NamedTuple):
    """A copy for a native loop to make. With no function it is memcpy, and with no handle cuMemcpy."""

    function: int = 0
    handle: int = 0
    to: int = 0
    source: int = 0
    size: int = 0
    flags: int = 0

    def by(self, route: Route) -> "Copy":
        return self._replace(function=route.function, flags=route.flags)


NO_COPY = Copy()


class Waiting(enum.IntEnum):
    """What a sample waits for at its end. One that waits also starts after all earlier accesses."""

    FOR_NOTHING = 0
    FOR_LOADS = 1
    FOR_ALL = 2


def gdr_copy(name: str, mapping: Mapping, offset: int, host: int, size: int, flags: int | None = None) -> Copy:
    """`flags` selects the v2 call."""
    to, source = {WRITE: (mapping.address + offset, host), READ: (host, mapping.address + offset)}[name]
    function = mapping.pin.connection.library.address_of(name if flags is None else f"{name}_v2")
    return Copy(function, mapping.pin.handle, to, source, size, flags or 0)


def copy_loop(name: str, copy: Copy, waiting: Waiting = Waiting.FOR_NOTHING, control: Copy = NO_COPY) -> Loop:
    """With a `control`, each sample is two times: the copy's, and the control's."""

    def loop(clocking: Clocking) -> int:
        status, taken = _timing.time_copies(clocking, copy, control, waiting)
        check_status(status, name, copy.to, copy.source, copy.size)
        return taken

    return loop


def sample(loop: Loop, seconds: float, *, least: int = 1, most: int = 0, batch: int = 1, width: int = 1) -> list[float]:
    most = max(least, most or min(_MOST_SAMPLES, int(seconds * _SAMPLES_A_SECOND)))
    samples = array("Q", bytes(8 * most * width))
    taken = loop((samples.buffer_info()[0], least, most, int(seconds * 1e9), batch))
    return list(samples[: taken * width])


@functools.cache
def clock_ns() -> float:
    return statistics.median(sample(copy_loop("memcpy", NO_COPY), 1, most=101))


def measure(loop: Loop, seconds: float) -> Timing:
    warm_up = sample(loop, seconds * 0.1)
    batch = round(_BUCKET_NS / statistics.median(warm_up))
    if batch <= 1:
        return _singly(loop, seconds * 0.9)
    buckets = sample(loop, seconds * 0.7, least=3, batch=batch)
    singles = sample(loop, seconds * 0.2, least=100)
    return Timing(sorted(bucket / batch for bucket in buckets), sorted(singles), clock_ns() / batch)


def _singly(loop: Loop, seconds: float) -> Timing:
    return Timing.of_single_calls(sample(loop, seconds), clock_ns())


def time_gdr_copy(
    name: str,
    mapping: Mapping,
    offset: int,
    host: int,
    size: int,
    seconds: float,
    *,
    flags: int | None = None,
    beside: Route | None = None,
) -> Timing:
    """`beside` is a plain loop, which makes the same copy in every other sample."""
    copy = gdr_copy(name, mapping, offset, host, size, flags)
    control = copy.by(beside) if beside else NO_COPY
    warm_up = sample(copy_loop(name, copy, Waiting.FOR_LOADS if name == READ else Waiting.FOR_NOTHING), seconds * 0.1)
    if name == WRITE and len(warm_up) < _SETTLING_WRITES:
        warm_up = sample(copy_loop(name, copy), seconds * _SETTLING_ROUNDS, most=_SETTLING_WRITES)
    # Reads in a bucket would overlap, and so seem to take less than the trip to the GPU and back.
    alone = name == READ and min(warm_up) > FROM_CACHE_NS
    batch = 1 if alone else max(1, round(_BUCKET_NS / statistics.median(warm_up)))
    loop = copy_loop(name, copy, Waiting.FOR_LOADS if alone else Waiting.FOR_NOTHING, control)
    width = 2 if beside else 1
    times = [time / batch for time in sample(loop, seconds * 0.8, batch=batch, width=width)]
    ours = times[::width]
    singles = ours if batch == 1 else sample(copy_loop(name, copy, Waiting.FOR_ALL), seconds * 0.1, least=100)
    ratios = sorted(map(operator.truediv, ours, times[1::2])) if beside else []
    return Timing(sorted(ours), sorted(singles), clock_ns() / batch, ratios=ratios)


def time_cold_copy(name: str, buffer: Buffer, mapping: Mapping, offset: int, host: Buffer, seconds: float) -> Timing:
    """Before each copy, and outside its time, the GPU fills the range with EVICTION_BYTE."""
    copy = gdr_copy(name, mapping, offset, host.address, host.size)
    fill, synchronize = (entry_point(buffer.device, call) for call in ("cuMemsetD8", "cuCtxSynchronize"))
    address = buffer.address + offset
    eviction = fill, synchronize, address, EVICTION_BYTE

    def loop(clocking: Clocking) -> int:
        status, taken = _timing.time_copies(clocking, copy, NO_COPY, Waiting.FOR_ALL, eviction)
        if status == _timing.EVICTION_FAILED:
            raise CudaError("cuMemsetD8", (address, EVICTION_BYTE, host.size), None, "the fill did not complete")
        check_status(status, name, copy.to, copy.source, copy.size)
        return taken

    sample(loop, seconds * 0.1)
    return _singly(loop, seconds * 0.9)


def time_cuda_copy(device: Device, to: int, source: int, size: int, seconds: float) -> Timing:
    copy = Copy(entry_point(device, "cuMemcpy"), 0, to, source, size)

    def loop(clocking: Clocking) -> int:
        status, taken = _timing.time_copies(clocking, copy, NO_COPY, Waiting.FOR_NOTHING)
        if status:
            raise CudaError("cuMemcpy", (to, source, size), status, f"status {status}")
        return taken

    return measure(loop, seconds)


def time_api(connection: Connection, address: int, size: int, mapping_type: int, seconds: float) -> dict[str, Timing]:
    library = connection.library
    info = "gdr_get_info_v2" if library.has("gdr_get_info_v2") else "gdr_get_info"
    names = ("gdr_pin_buffer", "gdr_map_v2" if mapping_type else "gdr_map", info, "gdr_unmap", "gdr_unpin_buffer")
    pin, map_, ask, unmap, unpin = map(library.address_of, names)

    def loop(clocking: Clocking) -> int:
        with connection.lock:
            status, taken, step = _timing.time_api(
                clocking, (pin, map_, ask, unmap, unpin), connection.handle, address, size, mapping_type
            )
        check_status(status, names[step], address, size)
        return taken

    sample(loop, seconds * 0.1, most=10, width=len(names))
    rows = sample(loop, seconds * 0.9, least=3, most=1000, width=len(names))
    return {name: Timing.of_single_calls(rows[step :: len(names)], clock_ns()) for step, name in enumerate(API_CALLS)}
