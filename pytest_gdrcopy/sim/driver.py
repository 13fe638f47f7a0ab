"""gdrdrv: its ioctls, with the known defects of each release and the faults that can be planted."""

import ctypes
import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_gdrcopy.base.units import GIB, GPU_PAGE, MIB, round_up
from pytest_gdrcopy.host.driverfile import REQUESTS
from pytest_gdrcopy.native.locking import CallLock
from pytest_gdrcopy.results.versions import numbers

from .cuda_memory import Memory
from .driver_state import FileState, PinState, StateStore, pid_namespace
from .faults.driver import DriverFault
from .faults.library import LibraryFault
from .faults.node import NodeFault
from .vram import position
from .world import World

WC, CACHE, DEVICE = 1, 2, 3
INHERITED_ON_FORK = 3  # the ioctl's number for the library's attribute 4
_ENOTSUPP = 524  # a kernel-internal errno, which the GPU driver passes on
_NAMES = {request.code: name for name, request in REQUESTS.items()}


def refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Ioctls:
    def __init__(self, world: World, memory: Memory) -> None:
        self.world, self.flavor, self.faults, self.memory = world, world.flavor, world.faults, memory
        self.store = StateStore(world.vram)
        self._lock = CallLock()
        self._inside = 0
        self._vmas: dict[int, tuple[int, int]] = {}  # by address: the file's slot, and the handle

    @property
    def lock(self) -> "threading.RLock":
        """As in a kernel, a fork does not wait for its parent's threads."""
        return self._lock.lock

    def ioctl(self, fd: int, code: int, fields: bytearray) -> None:
        name = _NAMES.get(code, "unknown")
        with self.file(fd, DriverFault.FOREIGN_IOCTL_ALLOWED) as state:
            if name == "unknown" or not self.flavor.driver_has(REQUESTS[name].since):
                self.refuse(errno.ENOTTY)
                return
            layout = REQUESTS[name].layout
            values = layout.unpack_from(fields)
            outputs = getattr(self, f"_{name}")(fd, state, *values)
            layout.pack_into(fields, 0, *values[: len(values) - len(outputs)], *outputs)

    @contextmanager
    def file(self, fd: int, unless: DriverFault) -> Iterator[FileState]:
        self.check_for_company()
        with self.lock:
            self.world.counters.leaked_bytes += 4096 * (DriverFault.REQUESTS_LEAK in self.faults)
            state = self.store.load(position(fd))
            is_owner = state.owner == os.getpid() and state.namespace == pid_namespace()
            if not is_owner and unless not in self.faults:
                raise refusal(errno.EACCES)
            if DriverFault.THREAD_CHECK in self.faults and state.thread != threading.get_ident():
                raise refusal(errno.EACCES)
            try:
                yield state
            finally:
                self.store.save(state)

    def check_for_company(self, *, fails: bool = True) -> None:
        """Without its locks, the driver goes wrong when two threads are in it."""
        if DriverFault.LOCKS_ARE_MISSING in self.faults:
            self._inside += 1
            time.sleep(0.002)
            alone, self._inside = self._inside == 1, self._inside - 1
            if fails and not alone:
                raise refusal(errno.EIO)

    def refuse(self, code: int) -> None:
        if DriverFault.DRIVER_CHECKS_NOTHING not in self.faults:
            raise refusal(code)

    def find(self, state: FileState, handle: int) -> PinState:
        if not state.pins:
            self.refuse(errno.EINVAL)
            return PinState(handle, 0, 1 << 30, False, (0, 0), 0, False)
        # As in gdrdrv, an unknown handle gives the oldest pin.
        return next((pin for pin in state.pins if pin.handle == handle), state.pins[-1])

    def revoke(self, pin: PinState) -> None:
        if pin.vma and pin.vma[0] in self._vmas:  # another process's address may be anything in ours
            address, size = pin.vma
            self.world.vram.revoke(
                address, min(size, GPU_PAGE) if DriverFault.ONLY_FIRST_PAGE_REVOKED in self.faults else size
            )
        pin.mapping_type, pin.vma = 0, None

    def default_type(self, pin: PinState) -> int:
        cached = self.flavor.coherent and (self.flavor.built_for or self.flavor.module) == "open"
        cached = cached and (not self.flavor.cdmm or self.flavor.driver_has("2.5.1"))
        if cached and (not pin.forced_pcie or DriverFault.FORCE_PCIE_IGNORED in self.faults):
            return CACHE
        return DEVICE if self.flavor.device_mappings else WC

    def _pin(self, fd: int, state: FileState, address: int, size: int, token: int, space: int, _: int) -> tuple[int]:
        if self.flavor.persistent:
            if (token or space) and self.flavor.driver_has("2.5"):
                self.refuse(errno.EINVAL)
            token = 0
        return self._pin_pages(fd, state, address, size, token, forced=False)

    def _pin_v2(self, fd: int, state: FileState, address: int, size: int, flags: int, *_: int) -> tuple[int]:
        if flags > 1 or (flags and not self.flavor.persistent):
            self.refuse(errno.EINVAL)
        elif flags and (self.flavor.mig or not (self.flavor.coherent and self.flavor.capability >= 10)):
            raise refusal(_ENOTSUPP)
        return self._pin_pages(fd, state, address, size, 0, forced=flags == 1)

    def _pin_pages(self, fd: int, state: FileState, address: int, size: int, token: int, forced: bool) -> tuple[int]:
        if self.faults & {NodeFault.VGPU_REFUSES_PINS, NodeFault.CONFIDENTIAL_GPU}:
            raise refusal(_ENOTSUPP)
        start = address - address % GPU_PAGE
        length = (
            round_up(address + size, GPU_PAGE) - start if self.flavor.driver_has("2.4.2") else address + size - start
        )
        block = self.memory.block_with(start, length)
        ours = self.memory.owner == os.getpid() or DriverFault.FOREIGN_MEMORY_PINNED in self.faults
        if (
            not (ours and block and block.physical.pinnable and length and token in (0, self.memory.token))
            or length % GPU_PAGE
        ):
            if not ours or DriverFault.ANYTHING_IS_PINNED not in self.faults:
                raise refusal(errno.EINVAL)
            block = None
        taken = self.flavor.bar1 - 4 * MIB if NodeFault.BAR1_FILLS_UP in self.faults else 0
        if (
            taken + length + sum(pin.size for pin in state.pins) > self.flavor.bar1
            or NodeFault.BAR1_FULL in self.faults
        ):
            raise refusal(errno.ENOMEM)
        held = (block.physical.offset, block.physical.size) if block else (0, GPU_PAGE)
        offset = held[0] + start - block.address if block else 0
        pin = PinState(state.next_handle, start, length, address != start, held, offset, forced)
        state.next_handle += 1 if DriverFault.HANDLES_OVERLAP in self.faults else max(1, length // self.world.page_size)
        if DriverFault.HANDLES_WRAP in self.faults:
            state.next_handle %= GIB // self.world.page_size
        self._spoil_new_pin(state, pin)
        state.pins.insert(0, pin)
        if self.flavor.persistent and DriverFault.PIN_HOLDS_NOTHING not in self.faults:
            self.world.vram.hold(fd, *held)
        return (pin.handle,)

    def _spoil_new_pin(self, state: FileState, pin: PinState) -> None:
        if DriverFault.OLD_PIN_IS_REUSED in self.faults:
            pin.offset = next((old.offset for old in state.pins if old.address == pin.address), pin.offset)
        if DriverFault.OLD_PINS_ARE_EVICTED in self.faults and sum(old.size for old in state.pins) > 64 * MIB:
            self.revoke(state.pins[-1])
        if DriverFault.PINS_START_A_PAGE_LATE in self.faults and pin.handle:
            pin.offset += GPU_PAGE

    def _unpin(self, fd: int, state: FileState, handle: int) -> tuple[()]:
        pin = self.find(state, handle)
        if pin.revoked and DriverFault.UNPIN_FAILS_AFTER_FREE in self.faults:
            raise refusal(errno.EINVAL)
        if pin.vma and not self.flavor.driver_has("2.4.4"):
            os.write(2, b"simulated kernel panic: a pin was released while it was mapped\n")
            os.abort()
        if DriverFault.UNPIN_LEAVES_THE_MAPPING not in self.faults:
            self.revoke(pin)
        state.pins = [other for other in state.pins if other is not pin]
        for other in state.pins if DriverFault.UNPIN_REVOKES_OTHERS in self.faults else []:
            self.revoke(other)
        if DriverFault.UNPIN_CLEARS_MEMORY in self.faults:
            ctypes.memset(self.world.vram.view + pin.offset, 0, GPU_PAGE)
        if DriverFault.UNPIN_LEAKS in self.faults:
            self.leak([pin])
        if pin.block[1] and all(other.block != pin.block for other in state.pins):
            self.world.vram.drop(fd, *pin.block)
        return ()

    def leak(self, pins: list[PinState]) -> None:
        self.world.counters.leaked_pins += len(pins)

    def _callback_flag(self, fd: int, state: FileState, handle: int, _: int) -> tuple[int]:
        pin = self.find(state, handle)
        flag = pin.revoked and DriverFault.CALLBACK_FLAG_NEVER_SET not in self.faults
        if DriverFault.CALLBACK_FLAG_CLEARS in self.faults:
            pin.revoked = False
        return (int(flag or (DriverFault.CALLBACK_FLAG_WHILE_MAPPED in self.faults and bool(pin.vma))),)

    def _info_v2(self, fd: int, state: FileState, handle: int, *_: int) -> tuple[int, ...]:
        pin = self.find(state, handle)
        wrong = DriverFault.WRONG_INFO in self.faults
        cycles = 0 if wrong or self.flavor.architecture != "x86_64" else 2_600_000
        return (pin.address + 4096 * wrong, pin.size, GPU_PAGE, cycles, cycles, CACHE if wrong else pin.mapping_type)

    def _info(self, fd: int, state: FileState, handle: int, *_: int) -> tuple[int, ...]:
        *numbers, kind = self._info_v2(fd, state, handle)
        return *numbers, int(kind != 0), int(kind == WC and DriverFault.OLD_INFO_DIFFERS not in self.faults)

    def _attribute(self, fd: int, state: FileState, attribute: int, _: int) -> tuple[int]:
        if attribute == INHERITED_ON_FORK and self.flavor.driver_has("2.7"):
            return (int(self.flavor.inherits_mappings),)
        if attribute not in (1, 2):
            self.refuse(errno.EINVAL)
        return (int(self.flavor.persistent != (DriverFault.WRONG_MODE_CLAIMED in self.faults)),)

    def _mapping_type(self, fd: int, state: FileState, handle: int, kind: int) -> tuple[()]:
        pin = self.find(state, handle)
        uncached = DEVICE if self.flavor.device_mappings else WC
        if kind > DEVICE:
            self.refuse(errno.EINVAL)
        elif pin.mapping_type:
            self.refuse(errno.EBUSY)
        elif kind not in (0, uncached, self.default_type(pin)):
            self.refuse(errno.EOPNOTSUPP)
        if kind or DriverFault.REQUESTED_TYPE_STICKS not in self.faults:
            pin.wanted_type = kind
        return ()

    def _version(self, fd: int, state: FileState, *_: int) -> tuple[int, int]:
        major, minor = numbers(self.flavor.driver)[:2]
        minor += LibraryFault.WRONG_VERSIONS in self.faults
        return (3 << 16, 3 << 16) if NodeFault.VERSION_MISMATCH in self.faults else (major << 16 | minor, 2 << 16)
