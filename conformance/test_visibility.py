"""Visibility: what the CPU's write-combining buffers and the GPU's caches could hold back."""

from functools import partial

import pytest

from pytest_gdrcopy.base.units import GPU_PAGE, KIB
from pytest_gdrcopy.bench.controls import Controls
from pytest_gdrcopy.bench.cpus import at_once, usable_cpus
from pytest_gdrcopy.bench.fences import wrongly_fenced
from pytest_gdrcopy.bench.litmus_kernel import Flag
from pytest_gdrcopy.bench.peer_copies import Method, copier
from pytest_gdrcopy.bench.pingpong import NoAnswer, Trips, flag_in, lifetime_for, resident_kernel, word_in
from pytest_gdrcopy.bench.routes import Flaw, Route, fenced_calls, routine_calls
from pytest_gdrcopy.bench.shapes import LINE, Shape, placed, sample_shapes
from pytest_gdrcopy.bench.tally import Tally, Trial
from pytest_gdrcopy.bench.timing import copy_loop, gdr_copy, sample
from pytest_gdrcopy.case.markers import requires, searches
from pytest_gdrcopy.case.requirements import OWN_ENDS, OWN_ROUTINES
from pytest_gdrcopy.case.search import Search
from pytest_gdrcopy.cuda import Allocator, Device
from pytest_gdrcopy.cuda.kernels import Kind, open_stream
from pytest_gdrcopy.gdr import Connection, CopyFlags, Mapping
from pytest_gdrcopy.native.hostmem import locate
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.codes.visibility import VisibilityCode
from pytest_gdrcopy.results.figures import READ, WRITE
from pytest_gdrcopy.results.findings import Code, Defect

from .kernels import (
    ROOM,
    assert_no_worse,
    beside_a_kernel,
    flags_in,
    mapped_page,
    needing_a_kernel,
    with_room,
)
from .support import assert_same, filled, fresh_content, mapped, quick

BRIEFLY = 0.002
POLL_SIZES = 4, 16, 32, 64  # a plain load, and each width of streaming load
MOST_CORES = 4
SLICE = 64 + 37  # so that every core shares a cache line with its neighbours
WRITE_ORDER = Trial(
    Kind.WRITE_ORDER,
    WRITE,
    "were overtaken by their flag",
    Flaw.UNFENCED,
    "with no fence before the flag",
    [Shape(size) for size in (100, 100, 4 * KIB + 4, 4 * KIB + 4, KIB + 4)] * 2,  # one for each flag
)
READ_ORDER = Trial(Kind.READ_ORDER, READ, "showed old data", Flaw.EARLY, "that reads before the flag")


def test_a_kernel_sees_a_write_made_before_its_launch(gpu: Device, gdr: Connection) -> None:
    """A kernel reads what was just written through a mapping, and the mapping then shows what the kernel stored."""
    source, result = gpu.allocate(4 * KIB), gpu.allocate(4 * KIB)
    into, out_of = (gdr.pin(buffer, GPU_PAGE).map(buffer.size) for buffer in (source, result))
    before = filled(source)

    with needing_a_kernel(), open_stream(gpu) as stream:
        copy = copier(gpu, stream, Method(128, 32))
        for _ in range(4):  # from the second turn, the GPU's caches hold the old data
            into.write(content := fresh_content(source.size))
            copy(result.address, source.address, source.size)
            stream.wait()
            seen = out_of.read()
            assert_same(result.read(), content, before, "what the kernel read")
            assert_same(seen, content, before, "what the mapping showed of the kernel's stores")
            before = content


def test_a_running_kernels_stores_reach_a_polling_cpu(gpu: Device, gdr: Connection) -> None:
    """A CPU that polls GPU memory with gdr_copy_from_mapping sees each value that a running kernel stores there."""
    reply, mapping = mapped_page(gpu, gdr)
    mailbox, echo, seen = (gpu.allocate(4096, Allocator.PINNED_HOST) for _ in range(3))
    polls = [gdr_copy(READ, mapping, 0, seen.address, size) for size in POLL_SIZES]

    with (
        needing_a_kernel(),
        resident_kernel(gpu, mailbox, reply, 0, lifetime_for(BRIEFLY), echo=echo),
        Trips(flag_in(mailbox), polls[0]) as trips,
    ):
        try:
            for trips.reply in polls:
                sample(trips, BRIEFLY / len(polls), least=2)
        except NoAnswer as error:
            if word_in(echo) == error.sequence:
                shown = f"reads of {trips.reply.size} B went on showing {word_in(seen)}"
                raise Defect(CaseCode.WRONG_DATA, f"the kernel stored {error.sequence}, and {shown}") from None
            raise


def test_cores_that_share_cache_lines_keep_their_own_bytes(gpu: Device, gdr: Connection) -> None:
    """Cores that write side by side at the same time, each into parts of its neighbours' cache lines, lose no byte."""
    cpus = usable_cpus()
    cpus = cpus[:: -(-len(cpus) // MOST_CORES)]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    buffer = gpu.allocate(GPU_PAGE)
    mapping, before = gdr.pin(buffer).map(), filled(buffer)
    parts = [fresh_content(SLICE) for _ in cpus]
    copies = [gdr_copy(WRITE, mapping, number * SLICE, locate(part)[0], SLICE) for number, part in enumerate(parts)]

    at_once([partial(sample, copy_loop(WRITE, copy), BRIEFLY, batch=16) for copy in copies], cpus)

    written = b"".join(parts)
    assert_same(buffer.read(), written + before[len(written) :], before, f"what {len(cpus)} cores wrote side by side")


def data_shapes(controls: Controls, seed: int) -> list[Shape]:
    """Whole cache lines leave the CPU without a fence, so they arrive promptly even if theirs is missing."""
    lines = placed((64, 128, 256, KIB, 4 * KIB, 4 * KIB, 16 * KIB), [(0, 0), (0, 0), (0, 1)], ROOM, seed)
    if controls.is_quick:
        return lines + sample_shapes(ROOM, seed)
    others = placed((1, 4, 8, 12, 16, 24, 32, 48, 100, 1000, 4100), [(0, 0), (1, 0), (8, 3), (32, 0)], ROOM, seed)
    return 2 * lines + others


@quick
@with_room
@searches(0.5)
def test_the_order_of_data_and_a_flag_is_recorded(
    _controls: Controls, _search: Search, gpu: Device, gdr: Connection
) -> None:
    """A kernel that sees a flag sees the data written before it, in one mapping or two, as after a plain loop."""
    flags = partial(flags_in, other=mapped(gpu, gdr, size=GPU_PAGE).mapping, sizes=(4, 1, 8, 4, LINE))

    def shapes(controls: Controls, seed: int) -> list[Shape]:
        return data_shapes(controls, seed) + placed([320 * KIB], [(0, 0), (8, 3)], ROOM, seed)

    tally = beside_a_kernel(_controls, _search, gpu, gdr, WRITE_ORDER, shapes, 0.025, flags=flags, also_busy=True)

    assert_no_worse(_controls, tally, VisibilityCode.OUT_OF_ORDER, VisibilityCode.PLATFORM_REORDERS, memcpy_may=True)


def with_more_flags(route: Route) -> Route:
    """Those that change nothing for a write: READ_FENCE on a copy, and the routines on gdr_copy_fence."""
    if route.fence:
        return route._replace(name=f"{route.name} and the routines'", fence_flags=route.fence_flags | CopyFlags.DEFAULT)
    return route._replace(name=f"{route.name}, with READ_FENCE too,", flags=route.flags | CopyFlags.READ_FENCE)


@quick
@requires(OWN_ROUTINES)
def test_a_write_ends_in_a_fence(_controls: Controls, gpu: Device, gdr: Connection) -> None:
    """By each call, routine and set of flags that asks for it, a write is fenced, even one of whole cache lines."""
    mapping = mapped(gpu, gdr, size=GPU_PAGE).mapping
    routes = fenced_calls(gdr.library, WRITE) + routine_calls(gdr.library, WRITE, _controls.routines(WRITE))
    routes += map(with_more_flags, routes[1:])
    shapes = placed((4, 8, 16, 32, 64, 100, 128, 192, 256, 512, KIB), [(0, 0), (16, 1)], GPU_PAGE // 2)

    if evidence := wrongly_fenced(_controls, mapping, routes, shapes, should_fence=True):
        _controls.blame(VisibilityCode.OUT_OF_ORDER, evidence)


def flags_to_poll(mapping: Mapping, other: Mapping) -> list[Flag | None]:
    return [None, *flags_in(mapping, other, (4, 8))]


def assert_fresh(controls: Controls, tally: Tally) -> None:
    __tracebackhide__ = True
    assert_no_worse(controls, tally, VisibilityCode.STALE_READS, VisibilityCode.PLATFORM_REORDERS)
    for route, count in tally.library.items():
        if count.total and route.orders_reads:
            evidence = f"{count} copies by {route.name} {READ_ORDER.wrong}"
            controls.notes.findings.append(controls.target.finding(VisibilityCode.WEAK_READ_FENCE, evidence))


@quick
@with_room
@searches(0.25)
def test_a_read_after_a_flag_shows_the_data(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """A CPU that sees a kernel's flag, in either mapping or in host memory, reads the data stored before it."""
    flags = partial(flags_to_poll, other=mapped(gpu, gdr, size=GPU_PAGE).mapping)

    tally = beside_a_kernel(_controls, _search, gpu, gdr, READ_ORDER, data_shapes, 0.01, flags=flags, also_busy=True)

    assert_fresh(_controls, tally)


@with_room
@searches(0.125)
def test_a_rings_next_slot_is_fresh(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """A CPU that reads a ring's slots in turn sees in each what the kernel stored before its flag."""
    trial = READ_ORDER._replace(wrong="showed old data in a ring's next slot", in_a_ring=True)

    def flags(mapping: Mapping) -> list[Flag | None]:
        return flags_to_poll(mapping, mapping)

    def slots(_: Controls, seed: int) -> list[Shape]:
        start = (1 + seed % 16) * GPU_PAGE
        return [Shape(size, start + slot * size) for slot in (7, 8, 10) for size in (4, 8, 16, 24, 32, 64, 256, KIB)]

    assert_fresh(_controls, beside_a_kernel(_controls, _search, gpu, gdr, trial, slots, 0.002, flags=flags))


@with_room
@searches(0.125)
@requires(OWN_ENDS)
@pytest.mark.parametrize(
    ("call", "kind", "code"),
    [(WRITE, Kind.WRITE_ORDER, VisibilityCode.OUT_OF_ORDER), (READ, Kind.READ_ORDER, VisibilityCode.STALE_READS)],
    ids=["write", "read"],
)
def test_a_long_copy_runs_forwards(
    _controls: Controls, _search: Search, gpu: Device, gdr: Connection, call: str, kind: Kind, code: Code
) -> None:
    """A flag at the end of a long write follows its first half, and one at the start of a read leads its second."""
    trial = Trial(kind, call, "ran backwards", Flaw.BACKWARDS, "that does so", [Shape(16 * KIB)], in_one_copy=True)

    def shapes(_: Controls, seed: int) -> list[Shape]:
        sizes = 2 * KIB, 4 * KIB, 4 * KIB + 8, 9 * KIB, 16 * KIB + 4, *[64 * KIB, 320 * KIB][: 1 + (call == WRITE)]
        return placed(sizes, [(0, 0), (0, 1)], ROOM, seed)

    tally = beside_a_kernel(_controls, _search, gpu, gdr, trial, shapes, 0.002)

    assert_no_worse(_controls, tally, code, VisibilityCode.PLATFORM_REORDERS)
