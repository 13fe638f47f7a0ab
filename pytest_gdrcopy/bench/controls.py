"""What the library is held to, and when a difference may be blamed on the node."""

from dataclasses import dataclass
from typing import NoReturn

import pytest

from pytest_gdrcopy.base.units import GPU_PAGE, mib_per_second
from pytest_gdrcopy.case.requirements import routine
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.native.hostmem import locate
from pytest_gdrcopy.native.processor import Processor
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.figures import BY_ROUTINE, ROUTINES, WRITE
from pytest_gdrcopy.results.findings import Code, Defect, Inconclusive
from pytest_gdrcopy.results.notes import CaseNotes

from .routes import Route, plain_loop
from .timing import Copy, Waiting, copy_loop, sample

_QUICK_SHARE = 0.1
_NARROW = "SSE", "AVX"
_SLOWEST_REAL_CPU = 4096  # MiB/s within its caches


@dataclass
class Controls:
    target: Target
    session: GpuSession
    processor: Processor
    notes: CaseNotes

    @property
    def is_quick(self) -> bool:
        return self.target.settings.level == "quick"

    def plain(self, call: str) -> Route:
        return plain_loop(self.processor, call, self.target.flavor.mapping_type)

    def routines(self, call: str) -> list[str]:
        """Those that the library has for these mappings, but for loads that fetch less than a cache line at a time."""
        if self.target.flavor.mapping_type != "wc":
            return []
        streaming = [name for name in ROUTINES if (name, call) in BY_ROUTINE and (call == WRITE or name not in _NARROW)]
        return [name for name in streaming if routine(name).holds(self.target)]

    def budget(self, seconds: float) -> float:
        """How long to repeat a pass. Repeats only average out noise, and a simulated clock has none."""
        return 0 if self.processor.clock else seconds * _QUICK_SHARE if self.is_quick else seconds

    def blame(self, code: Code, evidence: str) -> NoReturn:
        """Fail for a slow timing, unless an emulated CPU or another job may be the cause."""
        __tracebackhide__ = True
        if not self.processor.clock and (rate := _rate_in_host_memory()) < _SLOWEST_REAL_CPU:
            pytest.skip(f"needs a CPU that is fast enough to tell, and this one copies {rate:,.0f} MiB/s: {evidence}")
        if (others := self.target.gpu.other_processes) != 0:
            job = (
                "another job is using this GPU"
                if others
                else "a job that cannot be seen from here may be using this GPU"
            )
            raise Inconclusive(SpeedCode.SLOW_WHILE_SHARED, f"{evidence}, but {job}")
        raise Defect(code, evidence)


def _rate_in_host_memory() -> float:
    memory = bytearray(b"\1") * (2 * GPU_PAGE)
    start = locate(memory)[0]
    memcpy = copy_loop("memcpy", Copy(to=start, source=start + GPU_PAGE, size=GPU_PAGE), Waiting.FOR_ALL)
    return mib_per_second(GPU_PAGE, min(sample(memcpy, 0.005, least=3)))
