"""Many copies in one direction, each between guard bytes, checked against cuMemcpy in one pass."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pytest

from pytest_gdrcopy.cuda import Buffer
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.hostmem import page_aligned
from pytest_gdrcopy.patterns import difference, pattern
from pytest_gdrcopy.units import round_up

GUARD = 64  # the widest access of any copy routine
both_directions = pytest.mark.parametrize("direction", ["write", "read"])


class Copy(NamedTuple):
    size: int
    device: int  # offsets
    host: int


def sweep(direction: str, buffer: Buffer, mapping: Mapping, shapes: Iterable[tuple[int, int, int]]) -> None:
    """Each shape is a size, and the misalignments of the device's address and of the host's."""
    __tracebackhide__ = True
    for batch in _batches(shapes, mapping.size):
        check_copies(direction, buffer, mapping, batch)


def _batches(shapes: Iterable[tuple[int, int, int]], limit: int) -> Iterator[list[Copy]]:
    batch: list[Copy] = []
    at = GUARD
    for size, device, host in shapes:
        length = round_up(size + max(device, host), GUARD) + GUARD
        if at + length > limit:
            yield batch
            batch, at = [], GUARD
        batch.append(Copy(size, at + device, at + host))
        at += length
    yield batch


def check_copies(direction: str, buffer: Buffer, mapping: Mapping, copies: list[Copy]) -> None:
    """Make copies that do not overlap, then compare the destination with what it should be, guards and all."""
    __tracebackhide__ = True
    last = copies[-1]
    on_device = pattern(min(buffer.size, last.device + last.size + GUARD), seed=1)
    on_host = pattern(last.host + last.size + GUARD, seed=2)
    buffer.write(on_device)
    host = page_aligned(on_host)
    if direction == "write":
        before, expected = on_device, bytearray(on_device)
        for size, device_at, host_at in copies:
            mapping.write(source := host[host_at : host_at + size], device_at)
            expected[device_at : device_at + size] = source
        actual: bytes | bytearray = buffer.read(len(on_device))
    else:
        before, expected = on_host, bytearray(on_host)
        view = memoryview(on_device)
        for size, device_at, host_at in copies:
            mapping.read_into(host[host_at : host_at + size], device_at)
            expected[host_at : host_at + size] = view[device_at : device_at + size]
        actual = bytes(host)
    if actual != expected:
        pytest.fail(_first_bad_copy(direction, copies, actual, expected, before))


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
