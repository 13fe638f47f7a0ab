"""One run of a benchmark: the opening and closing lines that all four share, around one tool's figures."""

import functools
import re

from .apiperf import ApiTimes
from .copybw import CopyBandwidth
from .copylat import CopyLatency
from .figures import MIXED_UP, WHOLE, FigureReader
from .lines import Line
from .patterns import any_of
from .pplat import PingPong
from .runs import Gpu, LoggedRun, Result

_READERS = (CopyBandwidth, CopyLatency, ApiTimes, PingPong)
_LAST_LINE = "closing gdrdrv"
_SIGN_OF = {reader: any_of(*reader.signs) for reader in _READERS}
SIGNS = (
    *("GPU id: ?[0-9]", "selecting device [0-9]", "gpu alloc fn:", r"info\.wc_mapping:", f"{_LAST_LINE}$"),
    *(sign for reader in _READERS for sign in reader.signs),
)
SIGN = any_of(*SIGNS)
HINTS = "allocated size: ", "use force pcie: ", "store fences", "load fences", "ERROR: "  # count only inside a run
_GPU = re.compile(rf"GPU id: ?{WHOLE}; name: (.*); Bus id: ([0-9a-fA-F]+:[0-9a-fA-F]{{2}}:[0-9a-fA-F]{{2}})")
_GPU_IN_2_0 = re.compile(rf"GPU id:{WHOLE} name:(.*) PCI domain: {WHOLE} bus: {WHOLE} device: {WHOLE}")
_SELECTED = re.compile(rf"selecting device {WHOLE}")
_ALLOCATED = re.compile(rf"allocated size: {WHOLE}")
_MODE = re.compile(r"(use force pcie|(?:store|load) fences)(?: \(\w+\))?: (\w+).*")
_ALLOCATORS = {"gpu alloc fn: cuMemAlloc": "cumemalloc", "gpu alloc fn: cuMemCreate": "vmm"}
_MAPPING_TYPES = {"info.wc_mapping: 1": "wc", "info.wc_mapping: 0": None}  # 0 is cache or device


class BenchmarkReader:
    def __init__(self, start: Line, command: str) -> None:
        self.run = LoggedRun(start, "benchmark")
        self.ended = False
        self._command = command
        self._figures: FigureReader | None = None
        self._allocated: int | None = None
        self._last = start

    @property
    def wants_all(self) -> bool:
        return not self.ended and self._figures is not None and self._figures.wants_all

    def claims(self, line: Line) -> bool:
        """Whether a line that is not recognized by itself is still part of this run."""
        if self.ended:
            return False
        is_setting = _ALLOCATED.fullmatch(line.text) or _MODE.fullmatch(line.text)
        return bool(is_setting or (self._figures and self._figures.claims(line)))

    def is_over_at(self, line: Line) -> bool:
        """Whether this recognized line belongs to the next run."""
        if self.ended:
            return True
        if not line.text.startswith(("GPU id", "selecting device")):
            return False
        started = self.run.gpu is not None or self._figures is not None
        if gpu := _gpu(line.text):
            return started or any(known.ordinal >= gpu.ordinal for known in self.run.gpus[-1:])
        return started and bool(_SELECTED.fullmatch(line.text))

    def takes(self, line: Line) -> bool:
        """Read the line if it is one more figure, or an ERROR, which outside a run could be any program's."""
        if line.text.startswith("ERROR: "):
            self.run.add_error(line)
        elif line.unterminated or not (self._figures and self._figures.read(line)):
            return False
        self._last = line
        return True

    def read(self, line: Line) -> None:
        self._last = line
        if line.text == _LAST_LINE:
            self._end(line)
        elif line.unterminated:
            pass  # it may stop in the middle of a number; the run is cut short in any case
        elif not self._read_setting(line.text) and not self._read_figure(line):
            raise line.error(f"a damaged line of upstream's output, or one with an unknown prefix: {line.text!r}")

    def finish(self) -> LoggedRun:
        run = self.run
        if not self.ended and not run.failed:
            run.cut = (
                f"{self._last.where}: the {run.tool} run from line {run.start.number} stops here, before "
                f"{_LAST_LINE!r}: the log is cut short, the tool hung or was killed, or runs are interleaved"
            )
        return run

    def _read_setting(self, text: str) -> bool:
        if text in _ALLOCATORS:
            self.run.allocator = _ALLOCATORS[text]
        elif text in _MAPPING_TYPES:
            self.run.mapping_type = _MAPPING_TYPES[text]
        elif gpu := _gpu(text):
            self.run.gpus.append(gpu)
        elif match := _SELECTED.fullmatch(text):
            self.run.gpu = int(match[1])
        elif match := _ALLOCATED.fullmatch(text):
            self._allocated = int(match[1])
        elif match := _MODE.fullmatch(text):
            if match[1] == "use force pcie":
                self.run.forces_pcie = match[2] == "yes"
            else:
                self.run.unfenced |= match[2] != "enabled"
        else:
            return False
        return True

    def _read_figure(self, line: Line) -> bool:
        kind = _reader_of(line.text)
        if kind and self._figures is None:
            self._figures, self.run.tool = kind(self.run, self._command), kind.tool
        elif kind and not isinstance(self._figures, kind):
            raise line.error(f"a line of {kind.tool} in a run of {self.run.tool}: {MIXED_UP}")
        return self._figures is not None and self._figures.read(line)

    def _end(self, line: Line) -> None:
        self.ended = True
        run = self.run
        if run.gpu is None:
            run.cut = f"{run.start.where}: the start of this {run.tool} run, which names its GPU, is missing"
        if self._figures:
            self._figures.finish(line, self._allocated)
        elif run.gpu is not None:  # after a failed pin, early releases go straight here and exit with 0
            message = f"{line.where}: the benchmark ended without measuring anything, as it does when a pin fails"
            run.results.append(Result("measures", "failed", message))


@functools.lru_cache(maxsize=64)
def _reader_of(text: str) -> type[FigureReader] | None:
    return next((reader for reader in _READERS if _SIGN_OF[reader].search(text)), None)


@functools.lru_cache(maxsize=64)  # every run of a node lists the same GPUs
def _gpu(text: str) -> Gpu | None:
    """GPUs are function 0 of their PCI device, which upstream leaves out."""
    if match := _GPU.fullmatch(text):
        return Gpu(int(match[1]), match[2], f"{match[3].lower()}.0")
    if match := _GPU_IN_2_0.fullmatch(text):
        domain, bus, device = map(int, match.groups()[2:])
        return Gpu(int(match[1]), match[2].strip(), f"{domain:04x}:{bus:02x}:{device:02x}.0")
    return None
