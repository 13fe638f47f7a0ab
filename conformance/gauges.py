"""Finding a leak in free GPU memory and gdrdrv's pin counter, which other jobs change too."""

import time
from collections.abc import Callable
from typing import NamedTuple

import pytest

from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.node.probe.gdrdrv import PIN_COUNTER
from pytest_gdrcopy.requirements import PIN_COUNTER as CAN_COUNT_PINS
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.findings import Defect

ATTEMPTS = 3
SETTLING_TIME = 1.0


class Gauge(NamedTuple):
    unit: str
    read: Callable[[], int]  # how much is in use
    step: float  # the least rise that counts


def gauges(gpu_session: GpuSession, size: int, pins: int) -> list[Gauge]:
    """For a case that holds `size` bytes under `pins` pins."""
    found = [Gauge("bytes of GPU memory", lambda: -gpu_session.gpu.free_memory(), size / 2)]
    if CAN_COUNT_PINS.holds(gpu_session.target):
        found.append(Gauge("pins", lambda: int(gpu_session.host.read(PIN_COUNTER)), pins))
    return found


def assert_comes_back(watched: list[Gauge], hold: Callable[[], Callable[[], object]], when: str) -> None:
    """`hold` takes resources and returns what gives them back.

    A leak shows every time, and another job's allocation does not, so only a loss in each attempt fails.
    A gauge counts only once it has been seen to rise.
    """
    __tracebackhide__ = True
    suspects, losses, responded = list(watched), [], False
    for _ in range(ATTEMPTS):
        before = {gauge: gauge.read() for gauge in suspects}
        release = hold()
        risen = [gauge for gauge in suspects if gauge.read() - before[gauge] >= gauge.step]
        release()
        responded |= bool(risen)
        deadline = time.monotonic() + SETTLING_TIME
        while (suspects := [g for g in risen if g.read() - before[g] >= g.step]) and time.monotonic() < deadline:
            time.sleep(0.01)
        if not suspects:
            break
        losses.append(" and ".join(f"{gauge.read() - before[gauge]} {gauge.unit}" for gauge in suspects))
    else:
        raise Defect(CaseCode.PINS_LEAK, f"{when}, {losses[-1]} did not come back, in each of {ATTEMPTS} attempts")
    if not responded:
        pytest.skip("needs free memory or a pin counter that follows what this process holds")
