"""gdrcopy_copylat: a table for each kind of copy, of means until 2.5 and of medians and minima since."""

import re
from dataclasses import dataclass, field

from pytest_gdrcopy.results.figures import COLD_OF, CUMEMCPY_OF

from .figures import REAL, WHOLE, FigureReader
from .lines import Line
from .runs import Figure

_COPIES = *CUMEMCPY_OF, *CUMEMCPY_OF.values()
_COPY = f"({'|'.join(_COPIES)})"
_ITERATIONS = re.compile(rf"{_COPY} num iters for each size: {WHOLE}")
_ROW = re.compile(rf"{_COPY} {WHOLE} {REAL}(?: {REAL})?")
_HAS_MINIMUM = {"Test Size(B) Avg.Time(us)": False, "Test Size(B) Median Time(us) Min. Time(us)": True}


@dataclass
class CopyLatency(FigureReader):
    tool = "gdrcopy_copylat"
    signs = *(rf"{copy}[^\w\n]+(?:[0-9]|num iters)" for copy in _COPIES), r"Test Size\(B\)", "use cold cache:"

    iterations: dict[str, int] = field(default_factory=dict)
    has_minimum: bool | None = None
    cold_cache: bool = False

    def read(self, line: Line) -> bool:
        if line.text in _HAS_MINIMUM:
            self.has_minimum = _HAS_MINIMUM[line.text]
        elif line.text in ("use cold cache: yes", "use cold cache: no"):
            self.cold_cache = line.text.endswith("yes")
        elif match := _ITERATIONS.fullmatch(line.text):
            self.iterations[match[1]] = int(match[2])
        elif (match := _ROW.fullmatch(line.text)) and self.has_minimum in (None, bool(match[4])):
            self._row(line, match[1], int(match[2]), match[3], match[4])
        else:
            return False
        return True

    def finish(self, line: Line, allocated: int | None) -> None:
        for table in dict.fromkeys([*self.iterations, *CUMEMCPY_OF]):
            self.end_table(line, table, allocated)

    def _row(self, line: Line, copy: str, size: int, time: str, minimum: str | None) -> None:
        self.next_row(line, copy, size, first_size=1)
        # A cold cache is much slower, so under the usual name it would make a baseline that hides anything.
        name = COLD_OF.get(copy, copy) if self.cold_cache else copy
        time_ns, iterations = self.number(line, time) * 1e3, self.iterations.get(copy)
        if minimum:
            self.add(line, Figure(name, size, time_ns, "median", self.number(line, minimum) * 1e3, None, iterations))
        else:
            self.add(line, Figure(name, size, time_ns, iterations=iterations))
