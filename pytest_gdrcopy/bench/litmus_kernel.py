"""Launching cuda/litmus.ptx, and counting its trials with native/_litmus.c."""

import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from mmap import PAGESIZE
from typing import Any, NamedTuple

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE, round_up
from pytest_gdrcopy.cuda import Allocator, Buffer, Device
from pytest_gdrcopy.cuda.kernels import EDGE, MARK, STOP, Kind, Stream
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.native import _litmus, _native
from pytest_gdrcopy.native.hostmem import check_range, locate
from pytest_gdrcopy.results.figures import READ, WRITE

from .controls import Controls
from .pingpong import ANSWER_TIMEOUT, NoAnswer
from .routes import Route, table_of
from .shapes import LINE, Shape
from .tally import Count, Trial

_THREADS, _BUSY_BLOCKS, _LIFETIME = 256, 32, 5 * ANSWER_TIMEOUT
_ROW_WORDS, _EVERY_BYTE = 12, 0x0101010101010101
_TRIES = 4

# Runs the trial by each route, over the shapes with these indexes, for so many seconds.
CountTrials = Callable[[Sequence[Route], Sequence[int], float], list[Count]]


class Flag(NamedTuple):
    mapping: Mapping
    offset: int
    size: int


class Launch(NamedTuple):
    trial: Trial
    mapping: Mapping
    shapes: Sequence[Shape]
    flags: Sequence[Flag | None]  # the shapes take turns at them
    earlier: Sequence[Route]  # for the copies that come before the one under test
    zeros: bool
    busy: bool  # other blocks of the kernel keep the GPU's memory busy

    @property
    def mark(self) -> int:
        return 0 if self.zeros else MARK


class NeverSeen(Exception):
    """The kernel follows commands in host memory, and does not see even plain stores through the mapping."""


def _set_up(gpu: Device) -> tuple[Stream, Any, list[Buffer]]:
    """Once in a worker, as it takes longer than many a trial."""
    with ExitStack() as unless_done:
        stream = Stream(gpu, unless_done)
        kernel = stream.load_resident("litmus")
        memory = [gpu.allocate(4096, Allocator.PINNED_HOST), gpu.allocate(4 * GPU_PAGE), gpu.allocate(GPU_BLOCK)]
        unless_done.pop_all()
    return stream, kernel, memory


class LitmusKernel:
    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._stream, self._kernel, (self._mailbox, self._table, self._scratch) = controls.session.kept(_set_up)
        self._sequence = 0  # it goes on from launch to launch, so that no flag holds a number that is yet to come
        self.unexplained = 0

    @contextmanager
    def running(self, launch: Launch) -> Iterator[CountTrials]:
        length = max(launch.shapes).size + LINE
        hosts = [bytearray([byte]) * (length + PAGESIZE) for byte in (launch.mark, launch.mark ^ 0xFF)]
        rows = _rows(launch, *(round_up(locate(host)[0], PAGESIZE) for host in hosts))
        self._table.write(rows.tobytes())
        self._scratch.write(bytes(8))
        self._command(0)
        memory = self._mailbox.address, self._table.address, 8 * _ROW_WORDS, self._scratch.address, self._scratch.size
        blocks, marks = 1 + _BUSY_BLOCKS * launch.busy, launch.mark * _EVERY_BYTE
        self._stream.launch(self._kernel, blocks, _THREADS, launch.trial.kind, marks, *memory, int(_LIFETIME * 1e9))
        try:
            yield partial(self._count, launch, rows)
        finally:
            self._command(STOP)
            self._stream.wait()

    def _command(self, number: int) -> None:
        """Also clears the kernel's replies."""
        words = number.to_bytes(8, sys.byteorder) + bytes(256)
        _native.move(self._mailbox.address, locate(words)[0], len(words), 8)

    def _count(
        self, launch: Launch, rows: "array[int]", routes: Sequence[Route], chosen: Sequence[int], seconds: float
    ) -> list[Count]:
        """The kernel also gives up on a write if this process is stopped before making it, but not every time."""
        trial, write, read = launch.trial, self._controls.plain(WRITE), self._controls.plain(READ)
        table, indexes = table_of([*routes, *launch.earlier]), array("Q", chosen)
        counts = array("Q", bytes(16 * len(routes) * len(chosen)))
        for _ in range(_TRIES):
            status, self._sequence, unexplained = _litmus.trials(
                (trial.kind, trial.call == WRITE, trial.in_one_copy, trial.in_a_ring, launch.mark * _EVERY_BYTE),
                (table.buffer_info()[0], len(routes), len(launch.earlier)),
                (rows.buffer_info()[0], *indexes.buffer_info()),
                counts.buffer_info()[0],
                (write.function, read.function, write.flags),
                (self._mailbox.address, self._sequence),
                int(self._controls.budget(seconds) * 1e9),
                int(ANSWER_TIMEOUT * 1e9),
            )
            self.unexplained += unexplained
            if status != _litmus.GAVE_UP:
                break
        else:
            raise NeverSeen(f"{_TRIES} times in a row, a running kernel never saw a plain loop's write")
        if status == _litmus.NO_ANSWER:
            raise NoAnswer(self._sequence)
        check_status(status, trial.call, launch.mapping.address)
        found, step = [], 2 * len(routes)
        for start in range(0, step, 2):
            found.append(Count(sum(counts[start::step])))
            for index, wrong in zip(chosen, counts[start + 1 :: step], strict=True):
                if wrong:
                    found[-1].wrong[launch.shapes[index]] += wrong
        return found


def _rows(launch: Launch, host: int, other_host: int) -> "array[int]":
    """One `struct shape` for each."""
    trial, mapping, rows = launch.trial, launch.mapping, array("Q")
    handle, on_cpu, on_gpu = mapping.pin.handle, mapping.address, mapping.pin.address
    places = [_place_of(flag) for flag in ([_end_of_a_burst(mapping)] if trial.is_a_burst else launch.flags)]
    for number, (size, offset, host_offset) in enumerate(launch.shapes):
        start, end = _watched(trial.kind, offset, offset + size)
        check_range(start, max(end, offset + size) - start, mapping.size - LINE, "a mapping")
        flag_on_gpu, *flag = places[number % len(places)]
        if trial.in_one_copy and trial.call == WRITE:
            flag_on_gpu, end = on_gpu + end - 1, start + size // 2
        elif trial.in_one_copy:
            flag_on_gpu, start = on_gpu + start, end - size // 2
        rows.extend((on_gpu + start, end - start, flag_on_gpu, handle, on_cpu + offset, size))
        rows.extend((*flag, host + host_offset, other_host + host_offset, offset))
    return rows


def _end_of_a_burst(mapping: Mapping) -> Flag:
    return Flag(mapping, mapping.size - 4 * LINE, 1)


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
