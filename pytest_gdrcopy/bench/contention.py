"""Whether one thread's copies wait for another's."""

import itertools
import threading
from collections.abc import Sequence
from functools import partial

from pytest_gdrcopy.base.units import KIB, format_time
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.native.hostmem import locate, page_aligned
from pytest_gdrcopy.results.figures import READ, WRITE

from .cpus import at_once
from .routes import Route
from .timing import Loop, copy_loop, gdr_copy, sample

LONG_COPY = 256 * KIB
_FACTOR, _ATTEMPTS = 10, 8
_BATCHES, _SECONDS = {WRITE: 64, READ: 8}, 0.002


def waits_for_another_thread(mapping: Mapping, call: str, other: str, plain: Route, cpus: Sequence[int]) -> str | None:
    """The evidence, if small copies are far slower beside the library's long ones than beside a loop's, every time."""
    host = page_aligned(b"\1" * (2 * LONG_COPY))
    start = locate(host)[0]
    small = copy_loop(call, gdr_copy(call, mapping, LONG_COPY, start + LONG_COPY, 8))
    long = gdr_copy(other, mapping, 0, start, LONG_COPY)
    time_beside = partial(_time_beside, small, _BATCHES[call], cpus)
    alone = min(sample(small, 0, least=3, batch=_BATCHES[call])) / _BATCHES[call]
    for _ in range(_ATTEMPTS):
        ours = time_beside(copy_loop(other, long))
        if ours < _FACTOR * alone or ours < _FACTOR * (control := time_beside(copy_loop(other, long.by(plain)))):
            return None
    return (
        f"{call} of 8 B takes {format_time(ours)} while another thread is in {other}, "
        f"and {format_time(control)} while it makes the same copies by a plain loop"
    )


def _time_beside(small: Loop, batch: int, cpus: Sequence[int], long: Loop) -> float:
    """The median by time spent, not by count: a thread that is starved takes few samples."""
    copying, timed = threading.Event(), threading.Event()
    times: list[float] = []

    def other() -> None:
        try:
            sample(long, 0)
        finally:
            copying.set()
        while not timed.is_set():
            sample(long, _SECONDS / 4)

    def own() -> None:
        copying.wait()
        try:
            times.extend(sorted(sample(small, _SECONDS, batch=batch)))
        finally:
            timed.set()

    at_once([other, own], cpus)
    half = sum(times) / 2
    return next(time for time, spent in zip(times, itertools.accumulate(times), strict=True) if spent >= half) / batch
