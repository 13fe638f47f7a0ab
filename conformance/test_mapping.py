"""Mapping: the states of a handle, sizes, alignment and mapping types."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from pytest_gdrcopy.cuda import Allocator, Buffer, Device
from pytest_gdrcopy.gdr import Connection, Mapping, MappingType, Pin, PinFlags
from pytest_gdrcopy.hostmem import locate
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.markers import requires, upstream
from pytest_gdrcopy.requirements import ANY_LENGTH, COHERENT, FORCE_PCIE, GDRDRV, SMALL_PINS, X86, driver, library
from pytest_gdrcopy.target import Target
from pytest_gdrcopy.units import GPU_PAGE, round_up

from .support import assert_carries_data, filled, mapped, pins_by_each_call, quick, refused, unknown_values

SPAN = 3 * GPU_PAGE


@pytest.fixture
def pin(gdr: Connection, gpu_buffer: Buffer) -> Pin:
    return gdr.pin(gpu_buffer, SPAN)


@contextmanager
def unchanged(pin: Pin, buffer: Buffer) -> Iterator[None]:
    """After the block the pin is described as before, and a default mapping of it is what it was."""
    with pin.map():
        while_mapped = pin.info()
    before = pin.info()
    yield
    assert pin.info() == before
    with pin.map() as mapping:
        assert pin.info() == while_mapped
        assert_carries_data(buffer, mapping)


@quick
def test_the_info_follows_the_mapping(pin: Pin) -> None:
    """`mapped` is set only between the map and the unmap, and the type and `wc_mapping` agree with it."""
    before = pin.info()
    with pin.map():
        during = pin.info()
    after = pin.info()

    assert (before.mapped, during.mapped, after.mapped) == (False, True, False)
    assert not (before.wc_mapping or before.mapping_type or after.wc_mapping or after.mapping_type)
    assert during.mapping_type in (None, MappingType.WC) if during.wc_mapping else during.mapping_type in (None, 2, 3)
    assert (during.va, during.mapped_size) == (after.va, after.mapped_size) == (pin.address, SPAN)


def test_a_pin_can_be_mapped_again(pin: Pin, gpu_buffer: Buffer) -> None:
    """After an unmap, the same pin maps again, at another size too."""
    for size in SPAN, GPU_PAGE, SPAN:
        with pin.map(size) as mapping:
            assert_carries_data(gpu_buffer, mapping)


def test_a_second_map_is_refused(pin: Pin, gpu_buffer: Buffer) -> None:
    """Mapping a pin that is mapped gives EAGAIN, and the first mapping goes on working."""
    mapping = pin.map()

    with refused(errno.EAGAIN):
        pin.map()

    assert pin.info().mapped
    assert_carries_data(gpu_buffer, mapping)


@pytest.mark.parametrize("state", ["before-the-map", "after-the-unmap"])
@pytest.mark.parametrize("call", ["gdr_unmap", "gdr_copy_to_mapping", "gdr_copy_from_mapping"])
def test_a_handle_that_is_not_mapped_is_refused(gpu: Device, gdr: Connection, call: str, state: str) -> None:
    """Unmapping or copying with a handle that is not mapped gives EINVAL, and does nothing."""
    other = mapped(gpu, gdr, size=GPU_PAGE)
    idle = gdr.pin(other.buffer)
    if state == "after-the-unmap":
        idle.map().unmap()
    host = bytearray(64)
    # The address is a live mapping's, so that a library that goes ahead does no damage but can be seen to.
    arguments = {
        "gdr_unmap": (gdr.handle, idle.handle, other.mapping.address, GPU_PAGE),
        "gdr_copy_to_mapping": (idle.handle, other.mapping.address, locate(host)[0], len(host)),
        "gdr_copy_from_mapping": (idle.handle, locate(host)[0], other.mapping.address, len(host)),
    }[call]

    assert gdr.library.unchecked(call, *arguments) == errno.EINVAL
    assert other.is_visible()
    assert not any(host)


@pytest.mark.parametrize("size", [1, 4097, GPU_PAGE + 8, SPAN - 1], ids=lambda size: f"{size}B")
def test_part_of_a_pin_can_be_mapped(pin: Pin, gpu_buffer: Buffer, size: int) -> None:
    """A mapping of any size up to the pin's reaches its own last byte, and leaves the pin as large as it was."""
    before = pin.info()
    with pin.map(size) as mapping:
        assert_carries_data(gpu_buffer, mapping)
        assert (pin.info().va, pin.info().mapped_size) == (before.va, before.mapped_size)

    assert pin.info() == before


def test_a_mapping_is_as_long_as_was_asked(pin: Pin, _gpu_session: GpuSession) -> None:
    """A mapping takes the host pages that its size needs, shared and writable, and no more."""
    for size in 1, GPU_PAGE, GPU_PAGE + 1, SPAN:
        with pin.map(size) as mapping:
            end = mapping.address + round_up(size, _gpu_session.host.page_size)
            region = re.search(rf"(?m)^0*{mapping.address:x}-(\w+) (\S+)", _gpu_session.host.read("/proc/self/maps"))
            assert region
            assert (int(region[1], 16), region[2]) == (end, "rw-s")


@pytest.mark.parametrize(
    "size",
    # On dma-buf the length is the kernel's to check, and upstream promises nothing.
    [pytest.param(0, id="no-bytes"), pytest.param(SPAN + 1, id="more-than-the-pin", marks=requires(GDRDRV))],
)
def test_an_impossible_mapping_is_refused(pin: Pin, gpu_buffer: Buffer, size: int) -> None:
    """Mapping no bytes, or more than was pinned, gives EINVAL and leaves the pin as it was."""
    with unchanged(pin, gpu_buffer), refused(errno.EINVAL):
        pin.map(size)


@requires(ANY_LENGTH)
@pytest.mark.parametrize("offset", [1, 512, pytest.param(4096, marks=requires(GDRDRV)), GPU_PAGE - 8])
def test_an_unaligned_pin_cannot_be_mapped(gdr: Connection, gpu_buffer: Buffer, offset: int) -> None:
    """A pin that does not start on a page boundary is accepted, and its map gives EINVAL."""
    for pin in pins_by_each_call(gdr, gpu_buffer, GPU_PAGE, offset):
        with refused(errno.EINVAL):
            pin.map()


@requires(ANY_LENGTH)
@upstream("basic_unaligned_mapping")
def test_an_unaligned_buffer_maps_from_its_next_page(gpu: Device, gdr: Connection, gdr_target: Target) -> None:
    """A buffer that shares its first page is mapped from its next one, and outlives the neighbour's free."""
    neighbour = gpu.allocate(GPU_PAGE + 4, Allocator.PACKED)
    candidates = (gpu.allocate(GPU_PAGE + 4, Allocator.PACKED) for _ in range(10))
    buffer = next((each for each in candidates if each.address % (gdr_target.node.page_size or 1)), None)
    if buffer is None:
        pytest.skip("needs an unaligned address, and cuMemAlloc gave none")
    with gdr.pin(buffer) as unaligned, refused():
        unaligned.map()
    skipped = -buffer.address % GPU_PAGE
    mapping = gdr.pin(buffer, offset=skipped).map()
    assert_carries_data(buffer, mapping, skipped)
    gdr.pin(neighbour, 4, offset=-neighbour.address % GPU_PAGE).map()

    neighbour.free()

    assert_carries_data(buffer, mapping, skipped)


@requires(ANY_LENGTH, SMALL_PINS)
@upstream("basic_small_buffers_mapping")
def test_two_small_pins_in_one_page_stay_apart(gpu: Device, gdr: Connection) -> None:
    """Of two small pins in one page, the aligned one maps and the other does not."""
    buffer = gpu.allocate(GPU_PAGE)
    content = filled(buffer)
    first, second = gdr.pin(buffer, 8), gdr.pin(buffer, 8, offset=8)
    mapping = first.map()

    with refused():
        second.map()

    assert mapping.probe().shows(content)
    assert (first.info().mapped, second.info().mapped) == (True, False)


@requires(X86)
def test_mappings_are_write_combined_on_x86(gdr_mapping: Mapping) -> None:
    """On x86-64 the default mapping is write-combined."""
    assert gdr_mapping.pin.info().wc_mapping


@requires(library("2.5"))
def test_the_default_type_can_be_asked_for(pin: Pin, gpu_buffer: Buffer) -> None:
    """gdr_map_v2 gives what gdr_map does, with no flag and with the flag for that type."""
    with pin.map():
        default = pin.info().mapping_type
    for flag in MappingType.NONE, default:
        with pin.map(mapping_type=flag) as mapping:
            assert pin.info().mapping_type == default
            assert_carries_data(gpu_buffer, mapping)


@requires(library("2.5"), X86)
@pytest.mark.parametrize("kind", [MappingType.CACHE, MappingType.DEVICE], ids=["cache", "device"])
def test_a_type_that_the_platform_lacks_is_refused(pin: Pin, gpu_buffer: Buffer, kind: MappingType) -> None:
    """On x86-64, cached and device mappings are refused, and the pin can still be mapped by default."""
    with unchanged(pin, gpu_buffer), refused(errno.ENOTSUP, errno.EINVAL):
        pin.map(mapping_type=kind)


@requires(library("2.5"))
def test_an_unknown_map_flag_is_refused(pin: Pin, gpu_buffer: Buffer, gdr_target: Target) -> None:
    """A flag that gdr_map_v2 does not know gives EINVAL, and leaves the pin as it was."""
    for flag in unknown_values(gdr_target, after=max(MappingType)):
        with unchanged(pin, gpu_buffer), refused(errno.EINVAL):
            pin.map(mapping_type=flag)


@requires(library("2.5"), driver("2.5"), COHERENT)
def test_a_requested_type_lasts_for_one_mapping(pin: Pin) -> None:
    """After a write-combined mapping, a default one has the platform's type again."""
    kinds = []
    for flag in None, MappingType.WC, None:
        with pin.map(mapping_type=flag):
            kinds.append(pin.info().mapping_type)

    assert kinds[1:] == [MappingType.WC, kinds[0]]


@requires(FORCE_PCIE)
def test_a_forced_pcie_mapping_is_write_combined(gdr: Connection, gpu_buffer: Buffer) -> None:
    """A pin that is forced over PCIe is not mapped as cached."""
    pin = gdr.pin(gpu_buffer, flags=PinFlags.FORCE_PCIE)
    pin.map()

    assert pin.info().mapping_type == MappingType.WC
