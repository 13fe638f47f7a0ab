"""Many copies in one direction, each between guard bytes, checked against cuMemcpy in one pass."""

from collections.abc import Iterable, Iterator

import pytest

from pytest_gdrcopy import _native
from pytest_gdrcopy.cuda import Buffer
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.hostmem import huge_pages, locate, page_aligned
from pytest_gdrcopy.patterns import difference, pattern
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.symptoms.failures import Symptom
from pytest_gdrcopy.units import MIB

from .blame import through

_CHUNK = MIB
GUARD = 64  # the widest access of any copy routine
both_directions = pytest.mark.parametrize("direction", ["write", "read"])


Copy = tuple[int, int, int]  # the size, the offset in the mapping, and the offset on the host


def sweep(direction: str, buffer: Buffer, mapping: Mapping, shapes: Iterable[tuple[int, int, int]]) -> None:
    """Each shape is a size, and the misalignments of the device's address and of the host's."""
    __tracebackhide__ = True
    for batch in _batches(shapes, mapping.size):
        check_copies(direction, buffer, mapping, batch)


def _batches(shapes: Iterable[tuple[int, int, int]], limit: int) -> Iterator[list[Copy]]:
    batch: list[Copy] = []
    at = GUARD
    for size, device, host in shapes:
        length = (size + (device if device > host else host) + 2 * GUARD - 1) & -GUARD
        if at + length > limit:
            yield batch
            batch, at = [], GUARD
        batch.append((size, at + device, at + host))
        at += length
    yield batch


def copy_each(direction: str, mapping: Mapping, host: memoryview, copies: list[Copy]) -> None:
    """Straight to the library: the binding's checks would take most of a sweep's time."""
    __tracebackhide__ = True
    call = "gdr_copy_to_mapping" if direction == "write" else "gdr_copy_from_mapping"
    function, handle = mapping.pin.connection.library.address_of(call), mapping.pin.handle
    device_base, host_base = mapping.address, locate(host)[0]

    def copy_all() -> None:
        __tracebackhide__ = True
        for size, device_at, host_at in copies:
            to, source = device_base + device_at, host_base + host_at
            if direction == "read":
                to, source = source, to
            if status := _native.copy(function, handle, to, source, size):
                check_status(status, call, to, source, size)

    _native.under_one_guard(copy_all)


def check_copies(direction: str, buffer: Buffer, mapping: Mapping, copies: list[Copy]) -> None:
    """Make copies that do not overlap, then compare the destination with what it should be, guards and all."""
    __tracebackhide__ = True
    last_size, last_on_device, last_on_host = copies[-1]
    on_device = pattern(min(buffer.size, last_on_device + last_size + GUARD), seed=1)
    on_host = pattern(last_on_host + last_size + GUARD, seed=2)
    buffer.write(on_device)
    host = page_aligned(on_host)
    if direction == "write":
        before, source, moves = on_device, on_host, copies
    else:
        before, source, moves = on_host, on_device, [(size, host_at, at) for size, at, host_at in copies]
    expected, origin = bytearray(before), memoryview(source)
    for size, to_at, source_at in moves:
        expected[to_at : to_at + size] = origin[source_at : source_at + size]
    with through(mapping, buffer):
        copy_each(direction, mapping, host, copies)
        actual = buffer.read(len(on_device)) if direction == "write" else bytes(host)
        if actual != expected:
            raise Symptom(CaseCode.WRONG_DATA, _first_bad_copy(direction, copies, actual, expected, before))


def check_large_copy(direction: str, buffer: Buffer, mapping: Mapping, copy: Copy) -> None:
    """As `check_copies`, a chunk at a time, so that the host holds the data only once."""
    __tracebackhide__ = True
    chunks, (size, device_at, host_at) = range(0, buffer.size, _CHUNK), copy
    with huge_pages(buffer.size) as host, through(mapping, buffer):
        for at in chunks:
            buffer.write(pattern(_CHUNK, 1, at), at)
            host[at : at + _CHUNK] = pattern(_CHUNK, 2, at)
        with memoryview(host)[host_at : host_at + size] as part:
            (mapping.write if direction == "write" else mapping.read_into)(part, device_at)
        to, source, seed = (device_at, host_at, 2) if direction == "write" else (host_at, device_at, 1)
        for at in chunks:
            before = pattern(_CHUNK, 3 - seed, at)
            first, end = max(at, to), min(at + _CHUNK, to + size)
            expected = before[: first - at] + pattern(end - first, seed, first - to + source) + before[end - at :]
            actual = buffer.read(_CHUNK, at) if direction == "write" else host[at : at + _CHUNK]
            if actual != expected:
                whole = buffer.read() if direction == "write" else host[:]
                before = pattern(buffer.size, 3 - seed)
                wrong = difference(
                    whole, before[:to] + pattern(size, seed, source) + before[to + size :], before, origin=-to
                )
                raise Symptom(CaseCode.WRONG_DATA, f"a {direction} of {size} bytes: counting from its start, {wrong}")


def _first_bad_copy(
    direction: str, copies: list[Copy], actual: bytes | bytearray, expected: bytearray, before: bytes
) -> str:
    for size, device, host in copies:
        at = device if direction == "write" else host
        window = slice(max(0, at - GUARD // 2), at + size + GUARD // 2)
        if wrong := difference(actual[window], expected[window], before[window], origin=window.start - at):
            where = f"at mapping offset {device:#x}, host address % 64 = {host % 64}"
            return f"a {direction} of {size} bytes {where}: counting from the copy's start, {wrong}"
    return f"a {direction} changed bytes far from any copy: {difference(actual, expected, before)}"
