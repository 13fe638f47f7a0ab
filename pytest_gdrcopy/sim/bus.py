"""The way from the simulated CPU to a mapping, for the library's copies and the plain loops alike.

Its clock moves only by what its copies would take on hardware, so the real machine's load cannot fail a case.
"""

import ctypes
import time
from collections.abc import Callable
from functools import partial

from pytest_gdrcopy.gdr.abi import FUNCTIONS
from pytest_gdrcopy.native import _plain
from pytest_gdrcopy.native.processor import Processor

from .faults.speed import SpeedFault
from .litmus import Litmus
from .resident import RUNNING
from .world import World, take_until

# Nanoseconds for a call, and for a byte, of a write and of a read: upstream's figures for a V100.
_PUBLISHED = {True: (89, 0.099), False: (900, 2.0)}
_UNCACHED_NS_PER_BYTE, _ONE_LANE_NS_PER_BYTE = 7, 5
_FENCE_NS = 80  # of a write's
_LONGEST_WAIT_NS = 40e6
_COPY = FUNCTIONS["gdr_copy_to_mapping_v2"][1]


class Bus:
    def __init__(self, world: World) -> None:
        faults = world.faults
        self._clock = ctypes.c_uint64()
        self._write_ns_per_byte = max(
            _PUBLISHED[True][1],
            _UNCACHED_NS_PER_BYTE * (SpeedFault.WRITE_COMBINING_LOST in faults),
            _ONE_LANE_NS_PER_BYTE * (SpeedFault.LINK_OF_ONE_LANE in faults),
        )
        # The benchmarks read the real clock.
        self._waits = world.flavor.published_rates or SpeedFault.WRITE_COMBINING_LOST in faults
        self._reorders, self._tears = SpeedFault.PLATFORM_REORDERS in faults, SpeedFault.PLATFORM_TEARS in faults
        self._held: list[Callable[[], int]] = []
        self._owes_a_fence = False
        self._loops = [_COPY(partial(self._plain_copy, writing)) for writing in (True, False)]
        write, read = (ctypes.cast(loop, ctypes.c_void_p).value or 0 for loop in self._loops)
        self.processor = Processor(write, read, ctypes.addressof(self._clock))

    def time_ns(self, size: int, writing: bool) -> float:
        call, byte = _PUBLISHED[writing]
        return call + size * (self._write_ns_per_byte if writing else byte)

    def spend(self, nanoseconds: float) -> None:
        self._clock.value += int(nanoseconds)

    def wait_for_writes(self) -> None:
        self.spend(_FENCE_NS * self._owes_a_fence)
        self._owes_a_fence = False

    def carry(self, move: Callable[[], int], size: int, writing: bool, fenced: bool) -> int:
        """Make one access, and let the kernels see it. While litmus.ptx runs, a write with no fence is held back."""
        started, taking = time.perf_counter_ns(), self.time_ns(size, writing)
        self.spend(taking - _FENCE_NS * writing)
        self._owes_a_fence |= writing and size > 0
        if writing and fenced:
            self.wait_for_writes()
        kernel = RUNNING[0] if RUNNING and isinstance(RUNNING[0], Litmus) else None
        if writing and kernel and (not fenced or (self._reorders and size > 8 and kernel.awaits_a_flag)):
            self._held.append(move)
            kernel.look()
            return 0
        if not writing:
            self._drain()
        status = move()
        if self._waits:
            take_until(started, min(taking, _LONGEST_WAIT_NS))
        self.flush()
        return status

    def flush(self) -> None:
        """The kernels look first, so a write that was held back arrives after the one that released it."""
        for kernel in RUNNING[:]:
            kernel.look()
        if self._held:
            self._drain()
            self.flush()

    def _drain(self) -> None:
        while self._held:
            self._held.pop(0)()

    def _plain_copy(self, writing: bool, _handle: int, to: int, source: int, size: int, flags: int) -> int:
        if self._tears and not writing and size == 8:
            return min(self._plain_copy(False, 0, to + half, source + half, 4, flags) for half in (0, 4))
        return self.carry(
            partial(_plain.copy, to or 0, source or 0, size, writing, flags), size, writing, bool(flags & _plain.FENCED)
        )
