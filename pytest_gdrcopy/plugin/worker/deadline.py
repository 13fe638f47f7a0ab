"""A worker's time limit, and whether missing it was the worker's fault."""

import math
import time
from contextlib import suppress
from pathlib import Path

import psutil

_STARVED = 0.75  # of the time, it was ready to run and had no CPU


class Deadline:
    def __init__(self, pid: int, seconds: float) -> None:
        self.seconds = seconds
        self._pid, self._start = pid, time.monotonic()
        self._halfway: tuple[float, float] | None = None  # the time, and how long it had waited for a CPU by then

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def extend(self, seconds: float) -> None:
        self._start += seconds

    def lift(self) -> None:
        self.seconds = math.inf

    def has_passed(self) -> bool:
        if self._halfway is None and self.elapsed > self.seconds / 2:
            self._halfway = time.monotonic(), self._time_without_cpu()
        return self.elapsed > self.seconds

    def excuse(self) -> str | None:
        """Why the worker could not have met it."""
        with suppress(psutil.Error):
            worker = psutil.Process(self._pid)
            if any(each.status() == psutil.STATUS_STOPPED for each in (worker, *worker.children(recursive=True))):
                return f"the worker was suspended when its {self.seconds:g} s ran out"
        since, waited = self._halfway or (self._start, 0.0)
        if (share := (self._time_without_cpu() - waited) / (time.monotonic() - since)) > _STARVED:
            return f"the worker waited for a CPU {min(share, 1):.0%} of the time, and its {self.seconds:g} s ran out"
        return None

    def _time_without_cpu(self) -> float:
        with suppress(OSError):  # a kernel without scheduler statistics
            return int(Path(f"/proc/{self._pid}/schedstat").read_text().split()[1]) * 1e-9
        return 0.0
