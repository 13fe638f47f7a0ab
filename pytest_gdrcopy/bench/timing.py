"""The method of every CPU-side measurement: warm up, time buckets for the median and single calls for the tail."""

import math
import statistics
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pytest_gdrcopy import _timing
from pytest_gdrcopy.cuda import CudaError, Device
from pytest_gdrcopy.gdr import Connection, Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.results.figures import API_CALLS, READ, WRITE

Clocking = tuple[int, int, int, int, int]
Loop = Callable[[Clocking], int]  # runs a native loop, and returns how many samples it took

LEAST_SAMPLES = 5
_BUCKET_NS = 20_000  # a thousand times the cost of reading the clock
_MOST_BUCKETS = 20_000
_MOST_SINGLES = 100_000
_KEPT_SAMPLES = 201
_CUDA_ABI = 12000


@dataclass(frozen=True)
class Timing:
    typical: list[float]  # ns a call, sorted: each the mean of a bucket
    singles: list[float]  # ns, sorted: single calls, each with the cost of reading the clock

    @classmethod
    def of_single_calls(cls, samples: list[float]) -> "Timing":
        return cls(sorted(samples), sorted(samples))

    def thinned(self) -> list[float]:
        """Evenly spaced ranks keep the minimum, the median and the quartiles for pytest-benchmark."""
        last, kept = len(self.typical) - 1, min(len(self.typical), _KEPT_SAMPLES)
        return [self.typical[round(last * rank / max(kept - 1, 1))] for rank in range(kept)]

    def statistics(self) -> dict[str, Any]:
        median = statistics.median(self.typical)
        return {
            "min_ns": round(self.typical[0], 3),
            "median_ns": round(median, 3),
            "p99_ns": round(max(median, self.singles[math.ceil(0.99 * len(self.singles)) - 1]), 3),
            "max_ns": round(max(self.singles[-1], self.typical[-1]), 3),
            "samples": len(self.typical),
        }


def measure(loop: Loop, seconds: float) -> Timing:
    warm_up = sample(loop, 1, _MOST_SINGLES, seconds * 0.1)
    batch = round(_BUCKET_NS / max(1, statistics.median(warm_up)))
    if batch <= 1:
        return Timing.of_single_calls(sample(loop, LEAST_SAMPLES, _MOST_BUCKETS, seconds * 0.9))
    buckets = sample(loop, LEAST_SAMPLES, _MOST_BUCKETS, seconds * 0.7, batch)
    singles = sample(loop, LEAST_SAMPLES, _MOST_SINGLES, seconds * 0.2)
    return Timing(sorted(bucket / batch for bucket in buckets), sorted(singles))


def sample(loop: Loop, least: int, most: int, seconds: float, batch: int = 1, width: int = 1) -> list[float]:
    samples = array("Q", bytes(8 * most * width))
    taken = loop((samples.buffer_info()[0], least, most, int(seconds * 1e9), batch))
    return list(samples[: taken * width])


def time_gdr_copy(name: str, mapping: Mapping, offset: int, host: int, size: int, seconds: float) -> Timing:
    function = mapping.pin.connection.library._address_of(name)
    to, source = {WRITE: (mapping.address + offset, host), READ: (host, mapping.address + offset)}[name]

    def loop(clocking: Clocking) -> int:
        status, taken = _timing.time_copies(clocking, function, mapping.pin.handle, to, source, size)
        check_status(status, name, to, source, size)
        return taken

    return measure(loop, seconds)


def time_cuda_copy(device: Device, to: int, source: int, size: int, seconds: float) -> Timing:
    function = int(device.call("cuGetProcAddress", b"cuMemcpy", _CUDA_ABI, 0)[0])

    def loop(clocking: Clocking) -> int:
        status, taken = _timing.time_copies(clocking, function, 0, to, source, size)
        if status:
            raise CudaError("cuMemcpy", (to, source, size), status, f"status {status}")
        return taken

    return measure(loop, seconds)


def time_api(connection: Connection, address: int, size: int, mapping_type: int, seconds: float) -> dict[str, Timing]:
    library = connection.library
    info = "gdr_get_info_v2" if library.has("gdr_get_info_v2") else "gdr_get_info"
    names = ("gdr_pin_buffer", "gdr_map_v2" if mapping_type else "gdr_map", info, "gdr_unmap", "gdr_unpin_buffer")
    pin, map_, ask, unmap, unpin = map(library._address_of, names)

    def loop(clocking: Clocking) -> int:
        with connection._lock:
            status, taken, step = _timing.time_api(
                clocking, (pin, map_, ask, unmap, unpin), connection.handle, address, size, mapping_type
            )
        check_status(status, names[step], address, size)
        return taken

    sample(loop, 1, 10, seconds * 0.1, width=len(names))
    rows = sample(loop, LEAST_SAMPLES, 1000, seconds * 0.9, width=len(names))
    return {name: Timing.of_single_calls(rows[step :: len(names)]) for step, name in enumerate(API_CALLS)}
