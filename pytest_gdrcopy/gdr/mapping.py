"""GPU memory in this process's address space."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_gdrcopy import _native
from pytest_gdrcopy.errors import ClosedError
from pytest_gdrcopy.hostmem import Bytes, check_range, locate

from .access import Probe, probe
from .errors import check_status

if TYPE_CHECKING:
    from .pin import Pin


class Mapping:
    """From `Pin.map`. An access to a revoked mapping raises `MappingFault`; it does not crash."""

    def __init__(self, pin: Pin, address: int, size: int) -> None:
        self.pin, self.address, self.size = pin, address, size
        self.unmapped = False
        self._connection = pin.connection
        self._functions = pin.connection.library.addresses
        self._accesses = 0

    def write(self, data: Bytes, offset: int = 0) -> None:
        """Copy with `gdr_copy_to_mapping`."""
        source, size, _keep = locate(data)
        self._access("gdr_copy_to_mapping", self.address + offset, source, size, offset)

    def read_into(self, destination: bytearray | memoryview, offset: int = 0) -> None:
        """Copy with `gdr_copy_from_mapping`."""
        to, size, _keep = locate(destination, writable=True)
        self._access("gdr_copy_from_mapping", to, self.address + offset, size, offset)

    def read(self, size: int | None = None, offset: int = 0) -> bytearray:
        data = self._room(size, offset)
        self.read_into(data, offset)
        return data

    def store(self, data: Bytes, offset: int = 0, *, width: int = 8) -> None:
        """Write with plain, aligned stores of `width` bytes and a fence, leaving libgdrapi out."""
        source, size, _keep = locate(data)
        _check_width(width, size, offset)
        self._access("store", self.address + offset, source, size, offset, width)

    def load(self, size: int | None = None, offset: int = 0, *, width: int = 8) -> bytearray:
        """Read with plain, aligned loads of `width` bytes."""
        data = self._room(size, offset)
        _check_width(width, len(data), offset)
        self._access("load", locate(data)[0], self.address + offset, len(data), offset, width)
        return data

    def probe(self) -> Probe:
        """Look at every page. It is safe in any state, even after the unmap."""
        return probe(self.address, self.size)

    def unmap(self) -> None:
        with self._connection.lock:
            self._check_mapped()
            self._release(unmap=True)

    def _release(self, *, unmap: bool) -> None:
        self.unmapped = True
        self._connection._quiet.wait_for(lambda: not self._accesses)
        if self not in self.pin.mappings:  # another thread released it while we waited
            return
        if unmap:
            # If this raises, the pin keeps the mapping, and so is never unpinned under it.
            self._connection._call("gdr_unmap", self.pin.handle, self.address, self.size)
        elif self._connection.backend == "gdrdrv":  # on dma-buf the library unmaps it
            self._connection._abandoned.append(self)
        self.pin.mappings.remove(self)

    def _access(self, call: str, to: int, source: int, size: int, offset: int, width: int = 0) -> None:
        check_range(offset, size, self.size, "a mapping")
        with self._connection.lock:
            self._check_mapped()
            self._accesses += 1
        try:
            if width:
                status = _native.move(to, source, size, width)
            else:
                status = _native.copy(self._functions[call], self.pin.handle, to, source, size)
        finally:
            with self._connection.lock:
                self._accesses -= 1
                if self.unmapped:
                    self._connection._quiet.notify_all()
        if status:
            check_status(status, call, to, source, size)

    def _room(self, size: int | None, offset: int) -> bytearray:
        size = self.size - offset if size is None else size
        check_range(offset, size, self.size, "a mapping")
        return bytearray(size)

    def _check_mapped(self) -> None:
        if self.unmapped:
            raise ClosedError(f"{self} has been unmapped")

    def __enter__(self) -> Mapping:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.unmapped:
            self.unmap()

    def __repr__(self) -> str:
        return f"<Mapping {self.address:#x}+{self.size}>"


def _check_width(width: int, size: int, offset: int) -> None:
    if width not in (1, 2, 4, 8) or size % width or offset % width:
        raise ValueError(f"width must be 1, 2, 4 or 8, and divide the size and the offset; it is {width}")
