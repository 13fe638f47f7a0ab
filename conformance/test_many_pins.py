"""Resources: many, overlapping and repeated pins."""

import errno
import resource
from collections.abc import Callable

import pytest

from pytest_gdrcopy.base.units import GIB, GPU_BLOCK, GPU_PAGE, MIB, format_size
from pytest_gdrcopy.bench.controls import Controls
from pytest_gdrcopy.bench.keeping_up import slow_back_to_back
from pytest_gdrcopy.case.markers import Requirement, diagnoses, requires
from pytest_gdrcopy.case.requirements import GDRDRV, IDLE_GPU, RELEASE_WHILE_MAPPED, room
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.cuda import Allocator, Buffer, CudaError, Device
from pytest_gdrcopy.cuda.driver import OUT_OF_MEMORY
from pytest_gdrcopy.gdr import Connection, GdrError
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.codes.defects import DefectCode
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.notes import CaseNotes

from .checks import assert_gone, assert_shows, assert_state, control, control_shows
from .known_defects import map_overlapping
from .support import accepted, assert_carries_data, filled, fresh_content, mapped, quick

SURELY_IDLE = Requirement(
    "a GPU that NVML shows to be idle, or --gdr-allow-unsafe",
    lambda t: t.gpu.other_processes == 0 or t.settings.allow_unsafe,
)
MANY_FDS = Requirement(
    "on dma-buf, where each pin takes an fd, a `ulimit -n` of 512",
    lambda t: GDRDRV.holds(t) or resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= 512,
)


@diagnoses(CaseCode.SCATTERED_PAGES, errno.EAGAIN)
@requires(room(16 * MIB))
def test_overlapping_pins_each_show_their_own_range(
    gdr: Connection, gpu_buffer: Buffer, gdr_target: Target, _notes: CaseNotes
) -> None:
    """Pins that overlap in every way can be mapped at once, and each shows its own pages."""
    content = filled(gpu_buffer)
    ranges = [(first * GPU_PAGE, pages * GPU_PAGE) for first in (0, 1, 2, 5, 14) for pages in (1, 2, 7, 18)]

    mappings = [map_overlapping(gdr.pin(gpu_buffer, size, offset=offset), gdr_target) for offset, size in ranges]

    for (offset, size), mapping in zip(ranges, mappings, strict=True):
        if mapping:
            when = f"in one of {len(ranges)} overlapping pins"
            assert_shows(mapping, content[offset : offset + size], when, CaseCode.WRONG_PAGES)
    if refusals := mappings.count(None):
        seen = f"gdr_map gave EAGAIN for {refusals} of {len(ranges)} overlapping pins"
        if not gdr_target.flavor.refuses_overlap:  # or the probe has already warned of it
            _notes.findings.append(gdr_target.finding(DefectCode.OVERLAPPING_PINS, seen))
        pytest.xfail(f"known defect [{DefectCode.OVERLAPPING_PINS}]: {seen}")


@diagnoses(CaseCode.SCATTERED_PAGES, errno.EAGAIN)
@requires(room(32 * MIB))
@diagnoses(CaseCode.WRONG_PAGES)
def test_a_fragmented_buffer_maps_every_time(gpu: Device, gdr: Connection, gpu_allocator: Allocator) -> None:
    """A large buffer, allocated among the holes that others left, can be mapped again and again."""
    fillers = [gpu.allocate(GPU_BLOCK, gpu_allocator) for _ in range(8)]
    for filler in fillers[::2]:
        filler.free()
    large = mapped(gpu, gdr, gpu_allocator, 16 * MIB)

    for _ in range(3):
        with gdr.pin(large.buffer) as pin:
            assert pin.map().load(8, 16 * MIB - 8) == large.content[-8:], "a mapping of 16 MiB ends in other memory"


@requires(room(32 * MIB), MANY_FDS)
@diagnoses(CaseCode.WRONG_PAGES)
def test_hundreds_of_pins_live_at_once(_controls: Controls, gpu: Device, gdr: Connection) -> None:
    """A connection holds 300 pins; each maps its own page, is as fast as ever, and outlasts the older ones."""
    buffer = gpu.allocate(300 * GPU_PAGE)
    offsets = range(0, buffer.size, GPU_PAGE)
    words = [fresh_content(8) for _ in offsets]
    for offset, word in zip(offsets, words, strict=True):
        buffer.write(word, offset)

    pins = [gdr.pin(buffer, GPU_PAGE, offset=offset) for offset in offsets]
    mappings = [pin.map(4096) for pin in pins]

    for number, (mapping, word) in enumerate(zip(mappings, words, strict=True), 1):
        assert mapping.load(8) == word, f"pin {number} of {len(pins)} does not map its own page"
    slow = slow_back_to_back(_controls, mappings[0]) or slow_back_to_back(_controls, mappings[-1])
    for pin in pins:
        assert_state(pin, "after the release of the older pins", va=pin.address, mapped=True)
        pin.unpin()
    if slow:
        _controls.blame(SpeedCode.SLOW_COPY_ROUTINE, f"among {len(pins)} mappings, {slow}")


@quick
@requires(GDRDRV, room(16 * MIB))
@diagnoses(CaseCode.HANDLES_COLLIDE)
def test_handles_stay_apart_after_gibibytes_of_pins(gpu: Device, gdr: Connection, gdr_target: Target) -> None:
    """After 4 GiB of pins in all, where 32-bit offsets wrap, a new pin is not mapped or revoked as an old one."""
    size = max(size for size in (8 * MIB, 16 * MIB, 32 * MIB, 64 * MIB) if 2 * size <= gdr_target.room)
    buffer = gpu.allocate(size + GPU_PAGE)
    buffer.write(content := fresh_content(2 * GPU_PAGE))
    oldest = gdr.pin(buffer, size)
    with oldest.map(8) as mapping:
        control_shows(mapping, content)
    with control():
        assert_state(oldest, "after a map and an unmap", va=buffer.address, mapped=False)

    for turn in range(4 * GIB // size + 1):
        with gdr.pin(buffer, offset=GPU_PAGE) as pin:
            shown, info = pin.map(8).load(), oldest.info()
            apart = shown == content[GPU_PAGE:][:8] and (info.va, info.mapped) == (buffer.address, False)
            assert apart, f"after {format_size((turn + 1) * size)} of pins, a new pin was mixed up with an old one"

    first = oldest.map(8)
    assert first.load() == content[:8], "after 4 GiB of pins, the oldest pin maps other memory"
    if RELEASE_WHILE_MAPPED.holds(gdr_target):
        (last := gdr.pin(buffer, offset=GPU_PAGE).map(GPU_PAGE)).pin.unpin(unmap=False)
        assert_gone(last, content[GPU_PAGE:], "after 4 GiB of pins, and then an unpin")
        assert_shows(first, content, "after 4 GiB of pins, and then the unpin of another")


@diagnoses(CaseCode.WRONG_PAGES)
def test_a_range_can_be_pinned_again_and_again(gdr: Connection, gpu_buffer: Buffer) -> None:
    """After a hundred cycles on one connection, a pin is as good as the first."""
    content = filled(gpu_buffer, 8)
    for turn in range(100):
        with gdr.pin(gpu_buffer) as pin:
            assert pin.map(8).load() == content[:8], f"pin {turn + 1} of the same range does not map its memory"

    assert_carries_data(gpu_buffer, gdr.pin(gpu_buffer).map(2 * GPU_PAGE))


@pytest.mark.gdr_capacity
@requires(IDLE_GPU, SURELY_IDLE)
def test_running_out_of_room_is_survived(
    gpu: Device, gdr: Connection, gdr_target: Target, _record: Callable[[str], None]
) -> None:
    """Pinning until BAR1 or memory runs out ends in a refusal, after which all is as before. Records how much."""
    first = mapped(gpu, gdr)
    step = max(GPU_BLOCK, (gdr_target.gpu.free_memory or 0) // 256 // GPU_BLOCK * GPU_BLOCK)
    total, limit, held = GPU_BLOCK, "memory", []
    while step >= GPU_BLOCK:
        buffer = None
        try:
            buffer = gpu.allocate(step)
            held.append((gdr.pin(buffer), buffer))
            total += step
        except (CudaError, GdrError) as error:
            if isinstance(error, CudaError) and error.result != OUT_OF_MEMORY:
                raise
            limit = "memory" if buffer is None else f"the pin, with {errno.errorcode.get(error.args[2], error.args[2])}"
            step = step // 2 // GPU_BLOCK * GPU_BLOCK
            if buffer:
                buffer.free()
    _record(f"{format_size(total)} could be pinned; the limit was {limit}")
    for pin, buffer in held:
        pin.unpin()
        buffer.free()

    first.assert_intact("after pins ran out of room")
    with accepted("a pin and map, after pins had run out of room and were released"):
        mapping = gdr.pin(buffer := gpu.allocate(GPU_BLOCK)).map(GPU_PAGE)
    assert_carries_data(buffer, mapping)
