"""gdrcopy_apiperf: for each size, a header and one row with the mean time of five calls."""

import re
from dataclasses import dataclass

from pytest_gdrcopy.results.figures import API_CALLS
from pytest_gdrcopy.units import KIB

from .figures import MIXED_UP, REAL, WHOLE, FigureReader
from .lines import Line
from .runs import Figure

# The last column may have wrapped onto a line of its own.
_HEADER = re.compile(r"Size\(B\) pin\S+us\) map\S+us\) get_info\S+us\) unmap\S+us\)(?: unpin\S+us\))?")
_ROW = re.compile(WHOLE + f" {REAL}" * len(API_CALLS))
_TABLE = "the API calls"


@dataclass
class ApiTimes(FigureReader):
    tool = "gdrcopy_apiperf"
    sign = re.compile(r"Size\(B\) pin\.Time|(?:^| )[0-9]{5,}(?: [0-9]+[.,][0-9]{6}){2}")

    awaits_row: bool = False

    def read(self, line: Line) -> bool:
        if match := _HEADER.fullmatch(line.text):
            self.finish(line, None)
            self.awaits_row = True
        elif match := _ROW.fullmatch(line.text):
            self.awaits_row = False
            size = int(match[1])
            self.next_row(line, _TABLE, size, first_size=64 * KIB)
            for name, time in zip(API_CALLS, match.groups()[1:], strict=True):
                self.add(line, Figure(name, size, self.number(line, time) * 1e3))
        return bool(match)

    def finish(self, line: Line, allocated: int | None) -> None:
        if self.awaits_row:
            raise line.error(f"the header above has no row of times: {MIXED_UP}")
        if allocated:
            self.end_table(line, _TABLE, allocated)

    def claims(self, line: Line) -> bool:
        return self.awaits_row and line.text[0].isdigit()
