"""/dev/gdrdrv: opening, closing and mapping it, and what the GPU driver's free does to it."""

import ctypes
import errno
import os
import threading
from contextlib import suppress

from pytest_gdrcopy.base.units import GPU_PAGE, MIB, round_up
from pytest_gdrcopy.native.hostmem import hide_from_forks, map_memory, unmap_memory

from .cuda_memory import Block, Memory
from .driver import Ioctls, refusal
from .driver_state import PinState
from .faults.driver import DriverFault
from .faults.node import NodeFault
from .vram import position
from .world import World


class SimDevice(Ioctls):
    def __init__(self, world: World, memory: Memory) -> None:
        super().__init__(world, memory)
        memory.on_unmap = self._on_free

    def open(self) -> int:
        with self.lock:
            return self.store.create(threading.get_ident())

    def close(self, fd: int) -> None:
        with self.lock:
            state = self.store.load(position(fd))
            foreign = state.owner != os.getpid()
            has_defect = self.flavor.persistent and not self.flavor.driver_has("2.4.4")
            if foreign and (has_defect or DriverFault.FOREIGN_CLOSE_LEAKS in self.faults):
                self.leak(state.pins)
            if foreign and DriverFault.FOREIGN_CLOSE_RELEASES in self.faults:
                state.pins = []
                self.store.save(state)
            for other in self.store.open_files() if DriverFault.CLOSE_REVOKES_OTHERS in self.faults else []:
                for pin in other.pins if other.owner == os.getpid() else []:
                    self.revoke(pin)
            os.close(fd)

    def mmap(self, fd: int, size: int, offset: int) -> int:
        if not size:
            self.refuse(errno.EINVAL)
            size = self.world.page_size
        for other in self.store.open_files() if DriverFault.MAP_HITS_OTHER_PROCESSES in self.faults else []:
            self._wipe(other.pins if other.owner != os.getpid() else [])
        if DriverFault.REFUSED_FORK_DISTURBS in self.faults:
            self._forget_mappings_if_foreign(fd)
        with self.file(fd, DriverFault.FOREIGN_MMAP_ALLOWED) as state:
            handle = offset // self.world.page_size
            pin = self.find(state, handle)
            if pin.mapping_type or pin.revoked or pin.unaligned or size > pin.size:
                pin.mapping_type, pin.vma = 0, None  # the real driver forgets a live mapping here
                self.refuse(errno.EINVAL)
            if DriverFault.LARGE_MAPS_FAIL in self.faults and (size > 4 * MIB or len(state.pins) > 8):
                raise refusal(errno.EAGAIN)
            if self.flavor.dynamic_bar1 and any(_straddles(pin.offset, size, other) for other in state.pins):
                raise refusal(errno.EAGAIN)
            address = self.map_memory(fd, size, pin.offset)
            if not (self.flavor.inherits_mappings or DriverFault.MAPPING_IS_INHERITED in self.faults):
                hide_from_forks(address, size)
            self._vmas[address] = state.slot, handle
            pin.vma, pin.mapping_type = (address, size), pin.wanted_type or self.default_type(pin)
            if DriverFault.KILL_LEAKS in self.faults and os.getpid() != os.getpgrp():
                self.leak(state.pins)
            return address

    def map_memory(self, fd: int, size: int, offset: int) -> int:
        """The mmap itself, for both backends."""
        size = round_up(size, self.world.page_size)
        address = map_memory(size, fd, offset)
        if DriverFault.PAGES_OUT_OF_ORDER in self.faults and size > GPU_PAGE:
            map_memory(size - GPU_PAGE, fd, offset, at=address + GPU_PAGE)
        if NodeFault.ALL_ONES in self.faults or (DriverFault.ODD_MAPPINGS_ARE_DEAD in self.faults and size != 2 * MIB):
            ctypes.memset(map_memory(size, at=address), 0xFF, size)
        return address

    def munmap(self, address: int, size: int) -> None:
        self.check_for_company(fails=False)
        with self.lock:
            unmap_memory(address, round_up(size, self.world.page_size))
            slot, handle = self._vmas.pop(address, (None, 0))
            if slot is None:
                return
            state = self.store.load(slot)
            with suppress(OSError):
                pin = self.find(state, handle)
                pin.vma = None
                if DriverFault.UNMAP_IS_NOT_NOTICED not in self.faults:
                    pin.mapping_type = 0
            for other in state.pins if DriverFault.UNMAP_REVOKES_OTHERS in self.faults else []:
                self.revoke(other)
            self.store.save(state)

    def pin_count(self) -> int:
        with self.lock:
            live = sum(not pin.revoked for state in self.store.open_files() for pin in state.pins)
        return int(live + self.world.counters.leaked_pins)

    def _on_free(self, block: Block) -> None:
        freed = block.physical.offset, block.physical.size
        self.check_for_company(fails=False)
        with self.lock:
            for state in (state for state in self.store.open_files() if state.pins):
                if state.owner != os.getpid():
                    self._wipe(state.pins if DriverFault.FREE_HITS_OTHER_PROCESSES in self.faults else [])
                    continue
                for pin in state.pins:
                    if pin.block == freed and not pin.revoked:
                        self._call_back(pin)
                    elif DriverFault.FREE_REVOKES_OTHERS in self.faults:
                        self.revoke(pin)
                self.store.save(state)

    def _call_back(self, pin: PinState) -> None:
        if not self.flavor.persistent:
            pin.revoked = True
            if DriverFault.FREE_LEAVES_THE_MAPPING not in self.faults:
                self.revoke(pin)
        elif DriverFault.PERSISTENT_MAPPING_REVOKED in self.faults:
            self.revoke(pin)

    def _forget_mappings_if_foreign(self, fd: int) -> None:
        state = self.store.load(position(fd))
        for pin in state.pins if state.owner != os.getpid() else []:
            pin.mapping_type, pin.vma = 0, None
        self.store.save(state)

    def _wipe(self, pins: list[PinState]) -> None:
        """We cannot revoke another process's mapping, so a fault zeroes the memory behind it."""
        for pin in pins:
            ctypes.memset(self.world.vram.view + pin.offset, 0, pin.size)


def _straddles(start: int, size: int, other: PinState) -> bool:
    """Linux refuses a range of which only a part already has a cache type, as that of a live mapping has."""
    first, end = other.offset, other.offset + (other.vma[1] if other.vma else 0)
    return max(start, first) < min(start + size, end) and not first <= start <= end - size
