"""Checks that move so much data that each pass over it counts: one very large copy, and many rounds of stores."""

import ctypes
from collections.abc import Callable

from pytest_gdrcopy.case.patterns import PERIOD, pattern
from pytest_gdrcopy.cuda import Allocator, Buffer, CudaError
from pytest_gdrcopy.cuda.kernels import entry_point
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.native import _sweeping
from pytest_gdrcopy.native.hostmem import Bytes, huge_pages, locate
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.findings import Defect

from .blame import through
from .support import assert_same, fresh_content

_UNTOUCHED = 0xA5


def check_large_copies(buffer: Buffer, mapping: Mapping, size: int, device_at: int, host_at: int) -> None:
    """Write `size` bytes and check them with cuMemcpy; only then read them back."""
    __tracebackhide__ = True
    period = pattern(PERIOD, seed=2)
    with huge_pages(buffer.size) as memory, memoryview(memory) as host, through(mapping, buffer):
        buffer.fill(_UNTOUCHED)
        for at in range(0, size, PERIOD):
            host[host_at + at : host_at + min(size, at + PERIOD)] = period[: size - at]
        with host[host_at : host_at + size] as part:
            mapping.write(part, device_at)
            _assert_holds(buffer.read, buffer.size, device_at, size, f"a write of {size} bytes")
            ctypes.memset(locate(host)[0], _UNTOUCHED, len(host))
            mapping.read_into(part, device_at)
        _assert_holds(lambda length, at: memory[at : at + length], len(host), host_at, size, f"a read of {size} bytes")


def _assert_holds(read: Callable[[int, int], Bytes], total: int, start: int, size: int, what: str) -> None:
    """The pattern is at `start`, and nothing else has changed. It looks at one period at a time, which stays cached."""
    __tracebackhide__ = True
    period, untouched, end = pattern(PERIOD, seed=2), bytes([_UNTOUCHED]), start + size
    pieces = [(at, period[: end - at]) for at in range(start, end, PERIOD)]
    pieces += [(0, untouched * start), (end, untouched * (total - end))]
    if any(read(len(piece), at) != piece for at, piece in pieces):
        expected = b"".join(piece for _, piece in sorted(pieces))
        assert_same(read(total, 0), expected, untouched * total, f"counting from its start, {what}", origin=-start)
        raise Defect(
            CaseCode.WRONG_DATA, f"{what} gave wrong data when first checked, and the right data when checked again"
        )


def check_store_rounds(buffer: Buffer, mapping: Mapping, rounds: int) -> None:
    """Fill the mapping with plain stores again and again, and compare it with cuMemcpy each time."""
    __tracebackhide__ = True
    contents = fresh_content(mapping.size), fresh_content(mapping.size)
    seen = buffer.device.allocate(mapping.size, Allocator.PINNED_HOST)  # which spares cuMemcpy a copy of its own
    sources, read_back = (locate(contents[0])[0], locate(contents[1])[0]), (seen.address, buffer.address, seen.size)
    cumemcpy = entry_point(buffer.device, "cuMemcpy")
    buffer.device.make_current()
    with through(mapping, buffer, copies=False):
        status, done = _sweeping.store_rounds(rounds, mapping.address, sources, cumemcpy, *read_back)
        if status > 0:
            raise CudaError("cuMemcpy", read_back, status, f"status {status}")
        check_status(status, "store", mapping.address, mapping.size)
        if done < rounds:
            assert_same(seen.read(), contents[done % 2], contents[1 - done % 2], f"round {done} of plain stores")
