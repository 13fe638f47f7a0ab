"""The simulated library's copies, and the ways in which they can be broken."""

import ctypes
import itertools
import os
import signal
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from pytest_gdrcopy.base.units import KIB, MIB
from pytest_gdrcopy.gdr import CopyFlags
from pytest_gdrcopy.native import _native
from pytest_gdrcopy.native.hostmem import locate

from .bus import Bus
from .faults.library import LibraryFault
from .faults.node import NodeFault
from .faults.speed import SpeedFault
from .resident import RUNNING
from .routines import Piece, permitted, pieces
from .world import World, take_until

_WRITE_FENCE = int(CopyFlags.WRITE_FENCE)
_EITHER_SSE = int(CopyFlags.USE_SSE | CopyFlags.USE_SSE4_1 | CopyFlags.WRITE_FENCE)
_TEARING = {8: SpeedFault.TORN_WORDS, 12: SpeedFault.RAGGED_ENDS_TEAR, 4104: SpeedFault.MIDDLE_TEARS}  # by size


class _Copy(NamedTuple):
    on_device: int
    size: int
    writing: bool
    written: bytes  # only for the fault that needs it


class Copier:
    def __init__(self, world: World) -> None:
        self._flavor, self._faults, self._counters = world.flavor, world.faults, world.counters
        logs = "GDRCOPY_ENABLE_LOGGING" in os.environ and os.environ.get("GDRCOPY_LOG_LEVEL") in ("0", "1")
        self._logs = logs and world.flavor.library_has("2.6")
        self._logged: set[tuple[int, bool, bool]] = set()
        self._plain = not (world.faults or world.flavor.worn or self._logs)
        # The pieces make a copy slower, and only the log or a fault in one routine can tell them from a whole.
        self._in_pieces = self._logs or world.flavor.library_has("2.7")
        self.bus = Bus(world)
        self._is_first = False  # whether no copy has followed the last map
        self.pins = 0  # at the last map, and 0 after an unmap
        self._owes_a_fence = False
        self._last = _Copy(0, 0, True, b"")
        self._block, self._laps = self._last, 0  # the last copy of over 8 bytes, and how long its pattern has held
        self._calls = itertools.count()
        self._idle_since = time.monotonic()
        self._readers: set[threading.Thread] = set()
        self._last_read: dict[tuple[int, int], bytes] = {}

    def copy(self, to: int, source: int, size: int, writing: bool, flags: int | None) -> int:
        """`flags` is None on a mapping that is not write-combined, where they choose no routine.

        A signal comes back as a status, as it does from the guard: it cannot jump through Python.
        """
        fenced = flags is None or bool(flags & _WRITE_FENCE) or SpeedFault.ALWAYS_FENCES in self._faults
        if self._plain:
            return self.bus.carry(partial(_native.move, to, source, size, 0), size, writing, fenced)
        if self._flavor.worn and size == 8 and next(self._calls) % 20 == 0:
            take_until(time.perf_counter_ns(), 500_000)
        if SpeedFault.COPIES_SHARE_A_LOCK in self._faults and threading.current_thread() is not threading.main_thread():
            if not writing:
                self._readers.add(threading.current_thread())
            elif any(reader.is_alive() for reader in self._readers):
                time.sleep(0.005)
        keeps = writing and SpeedFault.READS_OWN_WRITES in self._faults and RUNNING
        own = _Copy(to if writing else source, size, writing, ctypes.string_at(source, size) if keeps else b"")
        last, self._last = self._last, own
        self.bus.spend(self._delay_ns(own, last, flags))
        if last.written and not writing and last[:2] == own[:2]:
            return _native.move(to, locate(last.written)[0], size, 0)
        if SpeedFault.READS_STORE_BACK in self._faults and RUNNING and last.writing and not writing:
            self._store_back(source)
        if RUNNING and size > 8:
            in_a_loop = SpeedFault.LOOPS_READ_AHEAD in self._faults and own == self._block and last.size <= 8
            in_a_ring = SpeedFault.RINGS_READ_AHEAD in self._faults and own.on_device == self._block.on_device + size
            self._block, self._laps = own, self._laps + 1 if in_a_loop or in_a_ring else 0
            if self._laps >= 5 and not writing:
                return 0
        skips = writing and self._skips_the_fence(own, last, source)
        self._owes_a_fence, fenced = writing and not fenced, fenced and not skips
        status = 0
        for part in self._parts(to, source, size, writing):
            status = status or self.bus.carry(partial(self._faulty, *part, writing, flags), part[2], writing, fenced)
        return status

    def mapped(self, address: int, pins: int) -> None:
        self._is_first, self.pins = True, pins
        if SpeedFault.MAP_TOUCHES_THE_PAGE in self._faults and RUNNING:
            self._store_back(address)

    def _store_back(self, address: int) -> None:
        byte = ctypes.string_at(address, 1)
        self.bus.flush()
        ctypes.memmove(address, byte, 1)

    def fence(self, flags: int) -> None:
        lazy = SpeedFault.FENCE_IS_LAZY in self._faults and not self._owes_a_fence
        self._owes_a_fence = False
        if flags & _WRITE_FENCE and not lazy and SpeedFault.FENCE_DOES_NOTHING not in self._faults:
            self.bus.wait_for_writes()
            self.bus.flush()

    def _skips_the_fence(self, own: _Copy, last: _Copy, source: int) -> bool:
        if SpeedFault.LINES_ARE_UNFENCED in self._faults:
            return (own.on_device | own.size) % 64 == 0 and not RUNNING  # a kernel would seldom see it
        faults = self._faults if RUNNING else frozenset()
        return (
            (SpeedFault.LATE_WRITES if own.size > 8 else SpeedFault.FLAGS_ARE_HELD) in faults
            or (SpeedFault.STREAMS_ARE_HELD in faults and last.writing and last.on_device + last.size == own.on_device)
            or (SpeedFault.BATCHES_END_UNFENCED in faults and self._owes_a_fence)
            or (SpeedFault.UNMAP_ENDS_FENCES in faults and not self.pins)
            or (SpeedFault.ZEROS_ARE_HELD in faults and not any(ctypes.string_at(source, own.size)))
        )

    def _delay_ns(self, own: _Copy, last: _Copy, flags: int | None) -> float:
        """What a fault adds to the copy's time."""
        on_device, size, writing, _ = own
        faults, usual = self._faults, self.bus.time_ns(size, writing)
        if SpeedFault.FIRST_COPY_IS_SLOW in faults and self._is_first:
            self._is_first = False
            return 300_000
        if (SpeedFault.IDLE_WRITES_ARE_SLOW if writing else SpeedFault.IDLE_READS_ARE_SLOW) in faults:
            since, self._idle_since = self._idle_since, time.monotonic()
            return 300_000 * (self._idle_since - since > 0.015)
        if (
            (SpeedFault.SLOW_TURNAROUND in faults and last.writing != writing)
            or (SpeedFault.SLOW_ON_OTHER_THREADS in faults and threading.current_thread() != threading.main_thread())
            or (SpeedFault.AVX2_IS_SLOW in faults and flags == CopyFlags.USE_AVX2 | CopyFlags.WRITE_FENCE)
        ):
            return 5000
        if SpeedFault.COPIES_WALK_A_LIST in faults:
            return 10 * self.pins
        if not writing:
            return (
                30 * usual * (SpeedFault.SLOW_READS in faults)
                + 4 * usual * (SpeedFault.SLOW_LARGE_READS in faults and size > MIB)
                + 8 * usual * (SpeedFault.SSE_IS_PREFERRED in faults and flags == _EITHER_SSE)
                + 1e6 * (SpeedFault.READS_STALL_RARELY in faults and next(self._calls) % 400 == 399)
            )
        return (
            47 * usual * (SpeedFault.SLOW_LARGE_WRITES in faults and size > 256 * KIB)
            + 6 * usual * (SpeedFault.SLOW_UNALIGNED_WRITES in faults and on_device % 16 != 0)
            + 2000 * (SpeedFault.WRITES_COST_MORE in faults)
            + 300 * (SpeedFault.WRITES_COST_A_LITTLE_MORE in faults)
            + 5000 * (SpeedFault.SLOW_AT_TIMES in faults and next(self._calls) % 7 == 0)
        )

    def _parts(self, to: int, source: int, size: int, writing: bool) -> Iterator[tuple[int, int, int]]:
        """The accesses that make up the copy. A running kernel acts between them."""
        faults = self._faults if RUNNING else frozenset()
        if _TEARING.get(size) in faults:
            yield from ((to + at, source + at, size // 2) for at in (0, size // 2))
        elif SpeedFault.WRITES_ARE_WIDENED in faults and writing and to % 8 + size < 8:
            word = ctypes.create_string_buffer(ctypes.string_at(to - to % 8, 8))
            self.bus.flush()
            ctypes.memmove(ctypes.addressof(word) + to % 8, source, size)
            yield to - to % 8, ctypes.addressof(word), 8
        elif SpeedFault.LONG_WRITES_ARE_WIDENED in faults and writing and size > 256 * KIB:
            yield to, source, size
            word = ctypes.create_string_buffer(ctypes.string_at(to + size, 8))
            self.bus.flush()
            yield to + size, ctypes.addressof(word), 8
        elif SpeedFault.COPIES_RUN_BACKWARDS in faults and size >= 8 * KIB:
            yield from ((to + size // 2, source + size // 2, size - size // 2), (to, source, size // 2))
        elif SpeedFault.WRITES_TOUCH_THE_PAGE in faults and writing and to % 4096 >= 8:
            word = ctypes.create_string_buffer(ctypes.string_at(to - to % 4096, 8))
            yield from ((to, source, size), (to - to % 4096, ctypes.addressof(word), 8))
        else:
            yield from [(to, source, size)] * (1 + (SpeedFault.WRITES_TWICE in faults and writing))

    def _faulty(self, to: int, source: int, size: int, writing: bool, flags: int | None) -> int:
        faults, on_device = self._faults, to if writing else source
        if LibraryFault.COPY_ABORTS in faults and size == 13:
            os.abort()
        if NodeFault.KERNEL_OOPS in faults and size == 13:
            self._counters.oopses += 1
            signal.raise_signal(signal.SIGKILL)
        if size == 13 and faults & {LibraryFault.COPY_HANGS, NodeFault.WORKER_STUCK}:
            signal.pause()
        if LibraryFault.COPY_OVERRUNS in faults:
            size += 1
        if (LibraryFault.WRITE_LOSES_THE_TAIL if writing else LibraryFault.READ_LOSES_THE_TAIL) in faults and size:
            size -= 1
        if LibraryFault.ONE_SHAPE_IS_SHIFTED in faults and size == 77 and on_device % 64 == 41:
            source += 1
        if LibraryFault.HUGE_COPIES_ARE_CUT in faults:
            size = min(size, 16 * MIB)
        if flags is not None and self._in_pieces:
            each = pieces(permitted(self._flavor, flags, writing), on_device, size)
            status = min((self._move_piece(piece, to, source, writing) for piece in each), default=0)
        else:
            status = _native.move(to, source, size, 0)
        if LibraryFault.READS_ARE_STALE in faults and not writing and not status:
            ctypes.memmove(to, self._last_read.setdefault((source, size), ctypes.string_at(to, size)), size)
        if LibraryFault.COPY_CLOBBERS_ITS_SOURCE in faults and size == 100:
            ctypes.memset(source, 0, 1)
        return status

    def _move_piece(self, piece: Piece, to: int, source: int, writing: bool) -> int:
        """One routine's part of a copy."""
        if self._logs and piece.routine and (place := (piece.width, piece.to_align, writing)) not in self._logged:
            self._logged.add(place)
            call = f"gdr_copy_{'to' if writing else 'from'}_mapping{' once' * piece.to_align}"
            os.write(2, f"DBG:  using {piece.routine} implementation of {call}\n".encode())
        lost = piece.width * (piece.routine == "AVX" and LibraryFault.AVX_SKIPS_A_STEP in self._faults)
        return _native.move(to + piece.start, source + piece.start, piece.size - lost, 0)
