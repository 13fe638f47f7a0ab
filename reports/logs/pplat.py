"""gdrcopy_pplat: one round-trip time, and sentences above it that say what went round."""

import re
from dataclasses import dataclass

from pytest_gdrcopy.results.figures import GPU_PRODUCER, PING_PONG, PING_PONG_HOST

from .figures import MIXED_UP, REAL, WHOLE, FigureReader
from .lines import Line
from .runs import Figure

_MODE = re.compile(r"Benchmark mode: (CPU|GPU) produces and [CG]PU consumes")
_PAYLOAD = re.compile(rf"Running {WHOLE} iterations with data size {WHOLE} bytes and flag size [0-9]+ bytes\.")
# In 2.4 the "data" is the flag itself.
_FLAG_ALONE = re.compile(rf"Running {WHOLE} iterations with (?:flag|data) size [0-9]+ bytes\.")
_TIME = re.compile(rf"Round-trip latency per iteration is (?:\(min\) {REAL}, \(median\) )?{REAL} us")
_DEFAULT_PLACES = {"G": "gpumem", "C": "hostmem", "D": "gpumem"}  # the GPU's flag, the CPU's, and the data


@dataclass
class PingPong(FigureReader):
    tool = "gdrcopy_pplat"
    signs = "Benchmark mode: [CG]", "Running [0-9,.]+ iterations with", "Round-trip latency per"

    gpu_produces: bool = False
    size: int | None = None
    iterations: int | None = None

    def read(self, line: Line) -> bool:
        if match := _MODE.fullmatch(line.text):
            self.gpu_produces = match[1] == "GPU"
        elif match := _PAYLOAD.fullmatch(line.text):
            self.iterations, self.size = int(match[1]), int(match[2])
        elif match := _FLAG_ALONE.fullmatch(line.text):
            self.iterations, self.size = int(match[1]), 0
        elif match := _TIME.fullmatch(line.text):
            self._time(line, match[1], match[2])
        return bool(match)

    def finish(self, line: Line, allocated: int | None) -> None:
        if self.size is not None:
            raise line.error(f"the round-trip time is missing: {MIXED_UP}")

    def _time(self, line: Line, minimum: str | None, time: str) -> None:
        if self.size is None:
            raise line.error(f"no line above gives the size of this round trip: {MIXED_UP}")
        figure = Figure(self._name(), self.size, self.number(line, time) * 1e3, iterations=self.iterations)
        if minimum and not self.gpu_produces:  # the GPU times one mean, which 2.6 prints under both labels
            figure = figure._replace(statistic="median", min_ns=self.number(line, minimum) * 1e3)
        self.add(line, figure)
        self.size = None

    def _name(self) -> str:
        """pplat does not print where its buffers are; only its command line can tell."""
        places = _DEFAULT_PLACES | dict(re.findall(r" -([GCD]) ?(gpumem|hostmem)", self.command))
        used = "GCD" if self.size else "GC"
        if all(places[option] == _DEFAULT_PLACES[option] for option in used):
            return GPU_PRODUCER if self.gpu_produces else PING_PONG
        in_host_memory = all(places[option] == "hostmem" for option in used)
        name = PING_PONG_HOST if in_host_memory else f"{PING_PONG}_mixed"
        return f"{name}_gpu_producer" if self.gpu_produces else name
