"""The steps that many cases share."""

import errno
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import pytest

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE
from pytest_gdrcopy.case.patterns import PERIOD, difference, pattern
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.cuda import Allocator, Buffer, Device
from pytest_gdrcopy.gdr import Connection, GdrError, Mapping, MappingType, Pin, PinFlags
from pytest_gdrcopy.gdr.access import probe
from pytest_gdrcopy.native.hostmem import Bytes
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.findings import Code, Defect

from .blame import through
from .checks import Afterwards, assert_gone, assert_shows, control_shows
from .known_defects import Part, is_newer_than_known

T = TypeVar("T")
USUAL_SIZE = 7 * GPU_PAGE  # several pages, and still in a block of its own
NEW = 0x3C
quick = pytest.mark.gdr_quick
extended = pytest.mark.gdr_extended

_starts = itertools.count(0, 4099)


def fresh_content(size: int) -> bytes:
    """Bytes unlike those of earlier cases, which freed memory may still hold."""
    return pattern(size, start=next(_starts))


def filled(buffer: Buffer, size: int | None = None) -> bytes:
    """Fill the buffer, or its first `size` bytes, and return the content."""
    content = fresh_content(size or buffer.size)
    buffer.write(content)
    return content


class Mapped(NamedTuple):
    buffer: Buffer
    pin: Pin
    mapping: Mapping
    content: bytes

    def assert_intact(self, when: str) -> None:
        __tracebackhide__ = True
        assert_shows(self.mapping, self.content, when)

    def assert_gone(self, when: str) -> None:
        __tracebackhide__ = True
        assert_gone(self.mapping, self.content, when)


def mapped(gpu: Device, gdr: Connection, allocator: Allocator = Allocator.CUMEMALLOC, size: int = USUAL_SIZE) -> Mapped:
    """A new buffer, filled, pinned and mapped, with the control that the mapping shows it."""
    buffer = gpu.allocate(size, allocator)
    content = filled(buffer)
    pin = gdr.pin(buffer)
    result = Mapped(buffer, pin, pin.map(), content)
    control_shows(result.mapping, content)
    return result


def mapped_long(gpu: Device, gdr: Connection, size: int) -> tuple[Buffer, Mapping]:
    """As `mapped`, but quick for mebibytes: the GPU repeats the content, and the control reads a word a GPU page."""
    buffer, start, done = gpu.allocate(size), next(_starts), PERIOD
    buffer.write(pattern(PERIOD, start=start))
    while done < size:
        gpu.call("cuMemcpy", buffer.address + done, buffer.address, min(done, size - done))
        done *= 2
    gpu.call("cuCtxSynchronize")
    mapping = gdr.pin(buffer).map()
    words = probe(mapping.address, size, GPU_PAGE).samples
    if any(word != pattern(8, start=start + at) for at, word in words.items()):
        control_shows(mapping, pattern(size, start=start))
    return buffer, mapping


def mapped_anew(mapping: Mapping, *, by_its_type: bool) -> Mapping:
    pin = mapping.pin
    kind = pin.info().mapping_type if by_its_type and pin.connection.library.has("gdr_map_v2") else None
    mapping.unmap()
    return pin.map(mapping_type=kind)


def release_others(gpu: Device, gdr: Connection) -> None:
    """Another mapping and another connection come and go, which must change nothing for those that stay."""
    with gdr.library.open(gdr.backend), gpu.allocate(GPU_PAGE) as buffer, gdr.pin(buffer) as pin:
        pin.map()


def pins_by_each_call(gdr: Connection, buffer: Buffer, size: int | None = None, offset: int = 0) -> list[Pin]:
    """One pin by gdr_pin_buffer and one by gdr_pin_buffer_v2, which take different paths."""
    flags = [None, PinFlags.DEFAULT] if gdr.library.has("gdr_pin_buffer_v2") else [None]
    return [gdr.pin(buffer, size, offset=offset, flags=each) for each in flags]


def mappings_by_v2(gdr: Connection, mapping: Mapping) -> list[Mapping]:
    """More mappings of the same memory through the v2 calls, if there are any: by default, and by naming the type."""
    kinds = [MappingType.NONE, mapping.pin.info().mapping_type] if gdr.library.has("gdr_map_v2") else []
    return [gdr.pin(mapping.pin.address, mapping.size, flags=PinFlags.DEFAULT).map(mapping_type=kind) for kind in kinds]


def successors(gpu: Device, gdr: Connection, allocator: Allocator) -> list[Buffer]:
    """New, pinned buffers full of NEW. They are likely to get the memory, and the part of BAR1, that was just freed."""
    buffers, elsewhere = [gpu.allocate(GPU_BLOCK, allocator) for _ in range(3)], gdr.library.open(gdr.backend)
    for buffer in buffers:
        buffer.fill(NEW)
        elsewhere.pin(buffer)
    return buffers


def assert_same(
    actual: Bytes,
    expected: Bytes,
    before: Bytes | None = None,
    what: str = "the data",
    *,
    origin: int = 0,
    code: Code = CaseCode.WRONG_DATA,
) -> None:
    __tracebackhide__ = True
    if wrong := difference(actual, expected, before, origin=origin):
        raise Defect(code, f"{what} is wrong: {wrong}")


def assert_carries_data(buffer: Buffer, mapping: Mapping, offset: int = 0) -> None:
    """Each direction by itself, against cuMemcpy. The mapping starts at `offset` in the buffer."""
    __tracebackhide__ = True
    first, second = fresh_content(mapping.size), fresh_content(mapping.size)
    buffer.write(first, offset)
    with through(mapping, buffer):
        assert_same(mapping.read(), first, what="what gdr_copy_from_mapping read")
        mapping.write(second)
        assert_same(buffer.read(mapping.size, offset), second, first, "what gdr_copy_to_mapping wrote")


def refused(what: str, *codes: int, code: Code = CaseCode.BAD_REQUEST_ACCEPTED) -> Afterwards:
    """The block, which does `what`, must fail in GDRCopy. Where the GPU driver picks the errno, give none."""
    expected = " or ".join(errno.errorcode[number] for number in codes) or "an error"

    def judge(error: BaseException | None) -> bool:
        __tracebackhide__ = True
        if error is None:
            raise Defect(code, f"{what} succeeded, and should give {expected}")
        if not isinstance(error, GdrError | OSError):
            return False
        if (error.errno or 0) <= 0 or (codes and error.errno not in codes):
            past_the_owner_check = code is CaseCode.FOREIGN_ACCESS and codes  # it then met some later check
            raise Defect(
                code if past_the_owner_check else CaseCode.WRONG_ERROR, f"{what} should give {expected}, but: {error}"
            ) from None
        return True

    return Afterwards(judge)


def refused_to_others(what: str, *codes: int) -> Afterwards:
    """As `refused`, for what another process tries."""
    return refused(what, *codes, code=CaseCode.FOREIGN_ACCESS)


def accepted(what: str) -> Afterwards:
    """The claim is that the block, which does `what`, succeeds."""

    def judge(error: BaseException | None) -> None:
        __tracebackhide__ = True
        if isinstance(error, GdrError):
            raise Defect(CaseCode.CALL_FAILED, f"{what}: {error}") from None

    return Afterwards(judge)


def unknown_values(target: Target, part: Part, after: int) -> list[int]:
    """Values beyond an enum whose last is `after`. A release that is newer than we know may have taken the next."""
    return [1000, 1 << 20, (1 << 16) + 1, *([] if is_newer_than_known(target, part) else [after + 1])]


def in_threads(work: Callable[[int], T], count: int = 1) -> list[T]:
    """Run `work` in new threads that start together."""
    start = threading.Barrier(count)

    def run(number: int) -> T:
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
