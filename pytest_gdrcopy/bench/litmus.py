"""Tiny trials beside a running kernel, many times over: by libgdrapi, by a plain loop, and by one that is wrong."""

import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE, round_up
from pytest_gdrcopy.cuda import Allocator, Device
from pytest_gdrcopy.cuda.kernels import EDGE, MARK, STOP, Kind, Stream
from pytest_gdrcopy.gdr import CopyFlags, Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.native import _litmus, _native
from pytest_gdrcopy.native.hostmem import check_range, locate, page_aligned
from pytest_gdrcopy.results.figures import READ, WRITE

from .controls import Controls
from .cpus import on_a_new_thread, usable_cpus
from .passes import Circumstances, Stopwatch
from .pingpong import ANSWER_TIMEOUT, NoAnswer
from .routes import Flaw, History, Route, default_calls, fenced_calls, routine_calls, table_of
from .shapes import LINE, Shape
from .tally import Count, Tally, Trial

_THREADS, _BUSY_BLOCKS, _LIFETIME = 256, 32, 5 * ANSWER_TIMEOUT
_ROW_WORDS, _EVERY_BYTE = 12, 0x0101010101010101
_UNUSUAL = "with zeros, on a new thread beside another, and on a mapping that was made anew and outlived others"
_CONTROL_SECONDS = 0.001, 0.003, 0.008  # it goes on until its flaw has shown
_TRIES, _MOST_SUSPECTS, _MOST_LOOKS, _LOOK_SECONDS = 4, 4, 100, 0.004


class Flag(NamedTuple):
    mapping: Mapping
    offset: int
    size: int


class Round(NamedTuple):
    busy: bool = False  # other blocks of the kernel keep the GPU's memory busy
    unusual: bool = False  # see _UNUSUAL

    @property
    def mark(self) -> int:
        return 0 if self.unusual else MARK


class NeverSeen(Exception):
    """The kernel follows commands in host memory, and does not see even plain stores through the mapping."""


class Litmus:
    def __init__(self, controls: Controls, gpu: Device, stream: Stream) -> None:
        self._controls, self._stream = controls, stream
        self._kernel = stream.load_resident("litmus")
        self._mailbox = gpu.allocate(4096, Allocator.PINNED_HOST)
        self._table, self._scratch = gpu.allocate(4 * GPU_PAGE, Allocator.PACKED), gpu.allocate(GPU_BLOCK)
        self._shapes, self._rows = list[Shape](), array("Q")  # of the running kernel
        self._sequence = 0  # it goes on from launch to launch, so that no flag holds a number that is yet to come
        self._round = Round()
        self._mapping: Mapping

    def run(
        self,
        tally: Tally,
        mapping: Mapping,
        shapes: Sequence[Shape],
        seconds: float,
        flags: Sequence[Flag | None],
        round_: Round,
    ) -> None:
        """Add one launch's counts to the tally. The shapes take turns at the flags."""
        self._mapping, self._shapes, self._round = mapping, [*shapes, *tally.trial.control_shapes], round_
        tally.tried.update(shapes)
        with self._launched(tally.trial, flags):
            if not round_.unusual:
                self._compare(tally, shapes, seconds)
                return
            on_a_new_thread(partial(self._compare, tally, shapes, seconds), self._company())
            tally.worse = tally.worse and f"{tally.worse}. That was {_UNUSUAL}"

    def _company(self) -> Callable[[], object] | None:
        """Small writes at the mapping's end. A read between each two keeps them from filling the link's queue."""
        if self._controls.processor.clock or len(usable_cpus()) < 2:
            return None
        mapping = self._mapping
        stopwatch = Stopwatch(self._controls.processor, WRITE, mapping, LINE, Circumstances(History.THE_OPPOSITE))
        routes = default_calls(mapping.pin.connection.library, WRITE)
        return partial(stopwatch.time, routes, [Shape(24, mapping.size - LINE)], passes=200)

    def _routes(self, trial: Trial) -> list[Route]:
        library, call = self._mapping.pin.connection.library, trial.call
        routes = (default_calls if self._round == Round(unusual=True) else fenced_calls)(library, call)
        if self._round.unusual:
            return routes + routine_calls(library, call, self._controls.routines(call))
        if routes[-1].fence and trial.flaw is Flaw.UNFENCED:  # the library's fence must mend what the control lacks
            stores = self._controls.plain(call).spoiled(Flaw.UNFENCED)
            name, fence = "plain stores and gdr_copy_fence", routes[-1].fence
            routes.append(stores._replace(name=name, fence=fence, fence_flags=CopyFlags.WRITE_FENCE, flaw=Flaw.NONE))
        return routes

    def _compare(self, tally: Tally, shapes: Sequence[Shape], seconds: float) -> None:
        trial, plain, routes = tally.trial, self._controls.plain(tally.trial.call), self._routes(tally.trial)
        own = range(len(shapes), len(self._shapes))
        for control_seconds in _CONTROL_SECONDS if self._round == Round() else ():
            if not tally.control.total:
                tally.control.add(*self._count(trial, [plain.spoiled(trial.flaw)], own, control_seconds))
        by_the_loop, *counts = self._count(trial, [plain, *routes], range(len(shapes)), seconds)
        tally.plain.add(by_the_loop)
        for route, count in zip(routes, counts, strict=True):
            tally.library.setdefault(route, Count()).add(count)
            tally.convict(route, tally.library[route], tally.plain)
        for route, count in zip(routes, counts, strict=True):
            if suspects := dict((count.wrong - by_the_loop.wrong).most_common(_MOST_SUSPECTS)):
                self._look_closer(tally, route, [at for at, shape in enumerate(shapes) if shape in suspects])

    def _look_closer(self, tally: Tally, route: Route, chosen: Sequence[int]) -> None:
        """A fault may show at few shapes, or seldom. Those are tried afresh for as long as it keeps showing."""
        plain, ours, routes = Count(), Count(), [self._controls.plain(tally.trial.call), route]
        for look in range(_MOST_LOOKS):
            if tally.excuses(route, ours):
                break
            if tally.worse or ours.total - 2 * plain.total < look // (2 if tally.trial.is_timed else 16):
                break
            for count, new in zip((plain, ours), self._count(tally.trial, routes, chosen, _LOOK_SECONDS), strict=True):
                count.add(new)
            tally.convict(route, ours, plain)
        tally.plain.add(plain)
        tally.library[route].add(ours)

    @contextmanager
    def _launched(self, trial: Trial, flags: Sequence[Flag | None]) -> Iterator[None]:
        length = max(self._shapes).size + LINE
        hosts = [page_aligned(bytes([byte]) * length) for byte in (self._round.mark, self._round.mark ^ 0xFF)]
        starts, self._rows = [locate(host)[0] for host in hosts], array("Q")
        handle, on_cpu, on_gpu = self._mapping.pin.handle, self._mapping.address, self._mapping.pin.address
        places = [_place_of(flag) for flag in flags]
        for number, (size, offset, host_offset) in enumerate(self._shapes):
            start, end = _watched(trial.kind, offset, offset + size)
            check_range(start, max(end, offset + size) - start, self._mapping.size - LINE, "a mapping")
            flag_on_gpu, *flag = places[number % len(places)]
            if trial.in_one_copy and trial.call == WRITE:
                flag_on_gpu, end = on_gpu + end - 1, start + size // 2
            elif trial.in_one_copy:
                flag_on_gpu, start = on_gpu + start, end - size // 2
            self._rows.extend((on_gpu + start, end - start, flag_on_gpu, handle, on_cpu + offset, size))
            self._rows.extend((*flag, starts[0] + host_offset, starts[1] + host_offset, offset))
        self._table.write(self._rows.tobytes())
        self._scratch.write(bytes(8))
        self._command(0)
        memory = self._mailbox.address, self._table.address, 8 * _ROW_WORDS, self._scratch.address, self._scratch.size
        blocks, marks = 1 + _BUSY_BLOCKS * self._round.busy, self._round.mark * _EVERY_BYTE
        self._stream.launch(self._kernel, blocks, _THREADS, trial.kind, marks, *memory, int(_LIFETIME * 1e9))
        try:
            yield
        finally:
            self._command(STOP)
            self._stream.wait()

    def _command(self, number: int) -> None:
        """Also clears the kernel's replies."""
        words = number.to_bytes(8, sys.byteorder) + bytes(256)
        _native.move(self._mailbox.address, locate(words)[0], len(words), 8)

    def _count(self, trial: Trial, routes: Sequence[Route], chosen: Sequence[int], seconds: float) -> list[Count]:
        """The kernel also gives up on a write if this process is stopped before making it, but not every time."""
        earlier = self._routes(trial)
        table, indexes = table_of([*routes, *earlier]), array("Q", chosen)
        counts, (write, read) = (
            array("Q", bytes(16 * len(routes) * len(chosen))),
            map(self._controls.plain, (WRITE, READ)),
        )
        for _ in range(_TRIES):
            status, self._sequence = _litmus.trials(
                (trial.kind, trial.call == WRITE, trial.in_one_copy, self._round.mark * _EVERY_BYTE),
                (table.buffer_info()[0], len(routes), len(earlier)),
                (self._rows.buffer_info()[0], *indexes.buffer_info()),
                counts.buffer_info()[0],
                (write.function, read.function, write.flags),
                (self._mailbox.address, self._sequence),
                int(self._controls.budget(seconds) * 1e9),
                int(ANSWER_TIMEOUT * 1e9),
            )
            if status != _litmus.GAVE_UP:
                break
        else:
            raise NeverSeen(f"{_TRIES} times in a row, a running kernel never saw a plain loop's write")
        if status == _litmus.NO_ANSWER:
            raise NoAnswer(self._sequence)
        check_status(status, trial.call, self._mapping.address)
        found, step = [], 2 * len(routes)
        for start in range(0, step, 2):
            found.append(Count(sum(counts[start::step])))
            for index, wrong in zip(chosen, counts[start + 1 :: step], strict=True):
                if wrong:
                    found[-1].wrong[self._shapes[index]] += wrong
        return found


def _watched(kind: Kind, start: int, end: int) -> tuple[int, int]:
    """What the kernel takes of a copy: also its neighbours, or only its aligned 4-byte words."""
    if kind is Kind.NEIGHBOURS:
        return start - EDGE, end + EDGE
    return (round_up(start, 4), end - end % 4) if kind >= Kind.WORD_WRITES else (start, end)


def _place_of(flag: Flag | None) -> tuple[int, int, int, int]:
    """Its address on the GPU, and its handle, address and size for a copy."""
    if flag is None:
        return 0, 0, 0, 0
    mapping, offset, size = flag
    return mapping.pin.address + offset, mapping.pin.handle, mapping.address + offset, size
