"""libgdrapi's C entry points, as real function pointers, so that the same binding and native loops run."""

import ctypes
import errno
import itertools
import mmap
import os
import time
import traceback
from collections.abc import Callable
from typing import Any

from pytest_gdrcopy.gdr.abi import FORCE_DMABUF, FUNCTIONS, Attribute, CopyFlags, InfoStruct
from pytest_gdrcopy.gdr.symbols import Symbols
from pytest_gdrcopy.results.versions import numbers

from .backends import Backend, Dmabuf, Gdrdrv, Handle
from .copies import Copier
from .cuda import SimCuda
from .device import SimDevice
from .driver import WC, refusal
from .faults.library import LibraryFault
from .world import take_until

_NAMES = [ctypes.create_string_buffer(name) for name in (b"None", b"Write Combining", b"Caching", b"Device")]
_PIN_NS, _UNPIN_NS = 1_346_000, 677_000
_CHANGE_THE_LIST_OF_PINS = "gdr_pin_buffer", "gdr_pin_buffer_v2", "gdr_unpin_buffer", "gdr_close"


def _put(pointer: int, kind: Any, value: int) -> None:
    kind.from_address(pointer).value = value


class SimLibrary:
    def __init__(self, device: SimDevice, cuda: SimCuda, open_device: Callable[[], int]) -> None:
        self._device, self._cuda, self._open_device = device, cuda, open_device
        self._flavor, self._faults = device.flavor, device.faults
        self.copier = Copier(device.world)
        self._numbers = itertools.count(0x1000, 0x40)
        self._connections: dict[int, Backend] = {}
        self._handles: dict[int, Handle] = {}
        self._inside: set[int] = set()
        self._leaked: list[bytes] = []
        missing = "gdr_map_v2" if LibraryFault.SYMBOL_MISSING in self._faults else None
        self._entries = {
            name: prototype(self._entry(name))
            for name, (since, prototype) in FUNCTIONS.items()
            if self._flavor.library_has(since) and name != missing
        }

    def symbols(self) -> Symbols:
        addresses = {name: ctypes.cast(entry, ctypes.c_void_p).value or 0 for name, entry in self._entries.items()}
        return Symbols(f"/simulated/lib/libgdrapi.so.{self._flavor.library}", addresses, self)

    def _entry(self, name: str) -> Callable[..., int]:
        function, exclusive = getattr(self, name), name in _CHANGE_THE_LIST_OF_PINS

        def entry(*arguments: Any) -> int:
            try:
                if exclusive and arguments[0] in self._inside:
                    raise RuntimeError("two threads are using one connection")
                if exclusive:
                    self._inside.add(arguments[0])
                return function(*arguments) or 0
            except OSError as error:
                if LibraryFault.LOGS_UNASKED in self._faults:
                    os.write(2, f"ERR: {name} failed\n".encode())
                return error.errno or 0
            except BaseException:  # what would crash the C library, such as a handle that it has freed
                traceback.print_exc()
                os.abort()
            finally:
                if exclusive:
                    self._inside.discard(arguments[0])

        return entry

    def _refuse(self, code: int) -> None:
        if LibraryFault.LIBRARY_CHECKS_NOTHING not in self._faults:
            raise refusal(code)

    def gdr_open(self) -> int:
        forced = self._flavor.library_has("2.6") and os.environ.get(FORCE_DMABUF) == "1"
        forced = forced and LibraryFault.DMABUF_CANNOT_BE_FORCED not in self._faults
        backend = None if forced else Gdrdrv.connect(self._device, self._open_device)
        if backend is None and not (self._flavor.library_has("2.6") and self._flavor.dmabuf):
            return 0
        if backend is None:
            self._cuda.cuInit(0)
        number = next(self._numbers)
        self._connections[number] = backend or Dmabuf(self._device, self._cuda)
        return number

    def gdr_close(self, g: int) -> None:
        for number, handle in reversed(list(self._handles.items())):
            if handle.connection == g and LibraryFault.CLOSE_SKIPS_THE_PINS not in self._faults:
                self.gdr_unpin_buffer(g, number)
        self._connections.pop(g).close()

    def gdr_pin_buffer(
        self, g: int, address: int, size: int, token: int, space: int, out: int | None, flags: int = 0
    ) -> None:
        started = time.perf_counter_ns()
        if not out:
            self._refuse(errno.EINVAL)
            return
        handle = self._connections[g].pin(Handle(g), address, size, (token, space), flags)
        self._handles[number := next(self._numbers)] = handle
        _put(out, ctypes.c_ulong, number)
        if LibraryFault.PIN_SETS_A_CONTEXT in self._faults:
            self._cuda.cuCtxSetCurrent(1)
        if LibraryFault.HEAP_LEAK in self._faults:
            self._leaked.append(bytes(1024))
        if self._flavor.published_rates:
            take_until(started, _PIN_NS)

    def gdr_pin_buffer_v2(self, g: int, address: int, size: int, flags: int, out: int | None) -> None:
        self.gdr_pin_buffer(g, address, size, 0, 0, out, flags)

    def gdr_unpin_buffer(self, g: int, number: int) -> None:
        started, handle = time.perf_counter_ns(), self._handles.pop(number)
        self._connections[g].unpin(handle)
        if self._flavor.published_rates:
            take_until(started, _UNPIN_NS)

    def gdr_get_callback_flag(self, g: int, number: int, out: int) -> None:
        _put(out, ctypes.c_int, self._connections[g].callback_flag(self._handles[number]))

    def gdr_get_info_v2(self, g: int, number: int, out: int, legacy: bool = False) -> None:
        info = self._connections[g].info(self._handles[number], legacy)
        size = InfoStruct.mapping_type.offset if legacy else ctypes.sizeof(info)
        ctypes.memmove(out, ctypes.byref(info), size)
        if LibraryFault.INFO_OVERRUNS in self._faults and ctypes.string_at(out + size, 1) == b"\xa5":
            ctypes.memset(out + size, 0, 1)  # only over guard bytes: elsewhere it would hit the interpreter's heap

    def gdr_get_info(self, g: int, number: int, out: int) -> None:
        self.gdr_get_info_v2(g, number, out, legacy=True)

    def gdr_map(self, g: int, number: int, out: int, size: int) -> None:
        self.gdr_map_v2(g, number, out, size, 0)

    def gdr_map_v2(self, g: int, number: int, out: int, size: int, flags: int) -> None:
        handle = self._handles[number]
        if handle.mapping_type:
            self._refuse(errno.EAGAIN)
        if flags > 3:
            self._refuse(errno.EINVAL)
            flags = 0
        longer = self._device.world.page_size if LibraryFault.MAP_IS_TOO_LONG in self._faults and size == 1 else 0
        _put(out, ctypes.c_void_p, address := self._connections[g].map(handle, size + longer, flags))
        self.copier.mapped(address, len(self._handles))

    def gdr_unmap(self, g: int, number: int, address: int, size: int) -> None:
        handle = self._handles[number]
        if not handle.mapping_type:
            self._refuse(errno.EINVAL)
        if address % mmap.PAGESIZE:
            self._refuse(errno.EINVAL)
            return
        if LibraryFault.UNMAP_DOES_NOTHING not in self._faults:
            self._device.munmap(address, size)
        handle.mapping_type = self.copier.pins = 0

    def gdr_copy_to_mapping(self, number: int, to: int, source: int, size: int) -> int:
        return self._copy(number, to, source, size, True, CopyFlags.DEFAULT)

    def gdr_copy_from_mapping(self, number: int, to: int, source: int, size: int) -> int:
        return self._copy(number, to, source, size, False, CopyFlags.DEFAULT)

    def gdr_copy_to_mapping_v2(self, number: int, to: int, source: int, size: int, flags: int) -> int:
        return self._copy_v2(number, to, source, size, True, flags)

    def gdr_copy_from_mapping_v2(self, number: int, to: int, source: int, size: int, flags: int) -> int:
        return self._copy_v2(number, to, source, size, False, flags)

    def gdr_copy_fence(self, number: int, flags: int) -> None:
        if not self._handles[number].mapping_type:
            self._refuse(errno.EINVAL)
        if LibraryFault.FENCE_FAILS in self._faults and flags & CopyFlags.READ_FENCE:
            raise refusal(errno.EINVAL)
        self.copier.fence(flags)

    def _copy_v2(self, number: int, to: int, source: int, size: int, writing: bool, flags: int) -> int:
        flags |= CopyFlags.DEFAULT * (LibraryFault.FLAGS_ARE_IGNORED in self._faults)
        return self._copy(number, to, source, size + (LibraryFault.V2_COPIES_OVERRUN in self._faults), writing, flags)

    def _copy(self, number: int, to: int, source: int, size: int, writing: bool, flags: int) -> int:
        if not (kind := self._handles[number].mapping_type):
            self._refuse(errno.EINVAL)
        return self.copier.copy(to or 0, source or 0, size, writing, flags if kind == WC else None)

    def gdr_runtime_get_version(self, major: int, minor: int) -> None:
        version = numbers(self._flavor.library)
        _put(major, ctypes.c_int, version[0])
        _put(minor, ctypes.c_int, version[1] + (LibraryFault.WRONG_VERSIONS in self._faults))

    def gdr_driver_get_version(self, g: int, major: int, minor: int) -> None:
        for out, number in zip((major, minor), self._connections[g].version(), strict=True):
            _put(out, ctypes.c_int, number)

    def gdr_get_attribute(self, g: int, attribute: int, out: int) -> None:
        _put(out, ctypes.c_int, 0)
        backend = self._connections[g]
        if attribute == 3 and self._flavor.library_has("2.6"):
            _put(out, ctypes.c_int, isinstance(backend, Dmabuf) != (LibraryFault.WRONG_BACKEND_CLAIMED in self._faults))
        elif attribute == Attribute.VMA_INHERITED_ON_FORK and self._flavor.library_has("2.7"):
            _put(out, ctypes.c_int, backend.inherits_mappings())
        elif attribute not in (1, 2):
            self._refuse(errno.EINVAL)
        else:
            _put(
                out,
                ctypes.c_int,
                -1 if LibraryFault.ATTRIBUTES_ARE_GARBAGE in self._faults else backend.attribute(attribute),
            )

    def gdr_get_mapping_type_string(self, kind: int, out: int) -> None:
        if not 0 <= kind < len(_NAMES):
            self._refuse(errno.EINVAL)
        name = _NAMES[(kind + (LibraryFault.WRONG_TYPE_NAMES in self._faults)) % len(_NAMES)]
        _put(out, ctypes.c_void_p, ctypes.addressof(name))
