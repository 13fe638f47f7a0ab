"""Timing a table of copies by several routes in turn, so that all meet the same disturbances."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from pytest_gdrcopy.base.units import round_up
from pytest_gdrcopy.case.patterns import PERIOD, pattern
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.native import _timing
from pytest_gdrcopy.native.hostmem import check_range, huge_pages, locate
from pytest_gdrcopy.native.processor import Processor
from pytest_gdrcopy.results.figures import WRITE

from .routes import History, Route, table_of
from .shapes import LINE, Shape
from .timing import Clocking, sample

_MOST_PASSES = 64


class Circumstances(NamedTuple):
    history: History = History.NONE
    elsewhere: Mapping | None = None  # for the history's copies. It is as long as the mapping under test
    zeros: bool = False
    batch: int = 1  # so many copies are timed as one, which shows a cost that the fences around each would hide
    narrow: bool = False  # the plain loop moves 16 bytes at a time, as the narrowest routines do


USUAL = Circumstances()


class Stopwatch:
    """For one direction and one mapping. `largest` is the size of its largest copy."""

    def __init__(
        self, processor: Processor, call: str, mapping: Mapping, largest: int, circumstances: Circumstances = USUAL
    ) -> None:
        self.call, self.mapping, self._clock = call, mapping, processor.clock
        self._history, self._earlier = circumstances.history, circumstances.elsewhere or mapping
        self._batch, self._passes = circumstances.batch, 0
        # A read may leave its destination out of the caches, so a copy the other way has host memory of its own.
        self._apart = round_up(largest + LINE, 4096) * (self._history is History.THE_OPPOSITE)
        self._host = huge_pages(self._apart + largest + LINE)
        # Pages that were never written would be quicker to copy.
        period = (bytes if circumstances.zeros else pattern)(min(PERIOD, len(self._host)))
        for at in range(0, len(self._host), PERIOD):
            self._host[at : at + PERIOD] = period[: len(self._host) - at]

    def time(
        self, routes: Sequence[Route], shapes: Sequence[Shape], seconds: float = 0, passes: int = 1
    ) -> list[list[list[float]]]:
        """Nanoseconds by shape, route and pass. In the very first copy, the first route goes first."""
        mapping, earlier, host = self.mapping, self._earlier, locate(memoryview(self._host))[0]
        sides, spans, length = table_of(routes), array("Q"), min(mapping.size, earlier.size)
        for size, offset, host_offset in shapes:
            check_range(offset, size, length, "a mapping")
            check_range(self._apart + host_offset, size, len(self._host), "the host's buffer")
            spans.extend((mapping.pin.handle, mapping.address + offset, size))
            spans.extend((earlier.pin.handle, earlier.address + offset, size))
            spans.extend((host + host_offset, host + host_offset + self._apart, offset))

        def loop(clocking: Clocking) -> int:
            tables = (sides.buffer_info()[0], len(routes)), (spans.buffer_info()[0], len(shapes))
            status, taken = _timing.time_table(
                clocking, *tables, self.call == WRITE, self._history, self._passes, self._clock
            )
            check_status(status, self.call, mapping.address)
            self._passes += taken
            return taken

        width = len(shapes) * len(routes)
        most = _MOST_PASSES if seconds else passes
        times = sample(loop, seconds, least=passes, most=most, batch=self._batch, width=width)
        return [[times[at + side :: width] for side in range(len(routes))] for at in range(0, width, len(routes))]
