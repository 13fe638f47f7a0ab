"""Speed: the platform's, and libgdrapi's beside a plain loop on the same mapping."""

from functools import partial
from itertools import product

import pytest

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE, KIB, MIB
from pytest_gdrcopy.bench import platform
from pytest_gdrcopy.bench.contention import LONG_COPY, waits_for_another_thread
from pytest_gdrcopy.bench.controls import Controls
from pytest_gdrcopy.bench.cpus import usable_cpus
from pytest_gdrcopy.bench.heat import SLOW_CODES
from pytest_gdrcopy.bench.keeping_up import (
    FIRST_COPY_ATTEMPTS,
    SMALL_COPIES_SECONDS,
    against_the_loop,
    long_reads_meanwhile,
    slow_back_to_back,
    slow_first_copy,
    slow_once_in_thousands,
)
from pytest_gdrcopy.bench.routes import Flaw, default_calls
from pytest_gdrcopy.bench.shapes import Shape, large_ragged_shapes, large_shapes, sample_shapes, small_shapes
from pytest_gdrcopy.bench.tally import Tally, Trial
from pytest_gdrcopy.case.markers import Requirement, alone, requires, searches
from pytest_gdrcopy.case.requirements import room
from pytest_gdrcopy.case.search import Search
from pytest_gdrcopy.cuda import Buffer, Device
from pytest_gdrcopy.cuda.kernels import Kind
from pytest_gdrcopy.gdr import Connection, Mapping
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.facts import UnderLoad
from pytest_gdrcopy.results.figures import READ, WRITE

from .kernels import ROOM, Record, beside_a_kernel, flags_in, with_room
from .support import mapped, mapped_long, mappings_by_v2, quick

pytestmark = searches(0.25)
FAST_WRITES = Requirement("write-combined or cached mappings", lambda t: t.flavor.mapping_type in ("wc", "cache"))
SCATTERED = room(5 * GPU_BLOCK)
SHORT_READ = 128 * KIB + 1
ARRIVAL = Trial(Kind.ARRIVAL, WRITE, "reached a running kernel late", Flaw.UNFENCED, "with no fence", [Shape(24)])


def scattered(controls: Controls, gpu: Device, gdr: Connection) -> tuple[Buffer, Mapping]:
    """A large mapping, made among holes in the GPU's memory and in BAR1. The quick level makes do with less."""
    if controls.is_quick:
        return mapped_long(gpu, gdr, GPU_BLOCK)
    fillers = [gpu.allocate(GPU_BLOCK) for _ in range(4)]
    pins = [gdr.pin(filler, GPU_PAGE) for filler in fillers]
    for filler, pin in zip(fillers[::2], pins[::2], strict=True):
        pin.unpin()
        filler.free()
    return mapped_long(gpu, gdr, 8 * MIB + GPU_PAGE)


@quick
@alone()
@requires(FAST_WRITES, SCATTERED)
def test_writes_are_fast(_controls: Controls, gpu: Device, gdr: Connection, _record: Record) -> None:
    """Plain stores reach 1 GiB/s on every page of a small and of a large mapping, which takes write-combining."""
    page, (buffer, large) = mapped(gpu, gdr, size=GPU_PAGE).mapping, scattered(_controls, gpu, gdr)

    links = platform.links_during_a_copy(_controls, buffer)
    rates = {each: platform.write_rates(_controls, each) for each in (page, large)}

    writes, reads = max(map(max, rates.values())), platform.read_rate(_controls, page)
    _controls.notes.under_load = UnderLoad(links, round(writes), round(reads))
    for mapping, own in rates.items():
        if min(own) < platform.WRITE_FLOOR:
            _controls.blame(*platform.why_slow(_controls, mapping, own, links))
    _record(f"a plain loop wrote 64 KiB at {writes:,.0f} MiB/s at best, and read it at {reads:,.0f}")


def pages_by_each_call(controls: Controls, gpu: Device, gdr: Connection) -> dict[str, Mapping]:
    pages = {"": mapped(gpu, gdr, size=GPU_PAGE).mapping}
    if not controls.is_quick and gdr.library.has("gdr_map_v2"):
        by_default, by_type = mappings_by_v2(gdr, pages[""])
        pages |= {"on a mapping from gdr_map_v2": by_default, "on a mapping whose type was named": by_type}
    return pages


def any_shape(controls: Controls, length: int, seed: int, each_alignment_to: int) -> list[Shape]:
    if controls.is_quick:
        return sample_shapes(length, seed) + large_shapes(length, seed, each_alignment_to=0)
    return small_shapes(length, seed) + large_shapes(length, seed, each_alignment_to=each_alignment_to)


def assert_keeps_up(
    controls: Controls, call: str, large: Mapping, shapes: list[Shape], pages: dict[str, Mapping], seed: int
) -> str:
    """Returns the counts."""
    __tracebackhide__ = True
    heat = against_the_loop(controls, call, large, shapes, SMALL_COPIES_SECONDS)
    heat.assert_kept_up()
    for where, mapping in pages.items():
        against_the_loop(controls, call, mapping, sample_shapes(GPU_PAGE, seed), 0.002).assert_kept_up(where)
    if evidence := (slow_back_to_back if call == WRITE else slow_once_in_thousands)(controls, pages[""]):
        controls.blame(SLOW_CODES[call], evidence)
    return str(heat)


@quick
@requires(SCATTERED)
def test_writes_keep_up_with_a_plain_loop(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """At any size, alignment and offset, gdr_copy_to_mapping takes at most 2.5 times as long as a plain loop."""
    (_, large), pages = scattered(_controls, gpu, gdr), pages_by_each_call(_controls, gpu, gdr)

    for number in _search.rounds():
        seed = _controls.target.settings.seed + number
        shapes = any_shape(_controls, large.size, seed, large.size)
        _controls.notes.recorded = assert_keeps_up(_controls, WRITE, large, shapes, pages, seed)


@quick
@requires(SCATTERED)
def test_reads_are_fast(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """At any size, alignment and offset, gdr_copy_from_mapping takes at most 2.5 times as long as a plain loop."""
    (_, large), pages = scattered(_controls, gpu, gdr), pages_by_each_call(_controls, gpu, gdr)

    for number in _search.rounds():
        seed = _controls.target.settings.seed + number
        shapes = any_shape(_controls, large.size, seed, SHORT_READ)
        with long_reads_meanwhile(_controls, large, [shape for shape in shapes if shape.size > SHORT_READ]) as long:
            short = [shape for shape in shapes if shape.size <= SHORT_READ]
            counts = assert_keeps_up(_controls, READ, large, short, pages, seed)
        long.result().assert_kept_up()
        _controls.notes.recorded = f"{counts}. And {long.result()}"


@pytest.mark.parametrize("call", [WRITE, READ], ids=["write", "read"])
def test_the_first_copy_is_fast_too(_controls: Controls, gpu: Device, gdr: Connection, call: str) -> None:
    """The first copy through a new mapping takes about as long as the second."""
    buffer, first_pin, *_ = mapped(gpu, gdr, size=GPU_PAGE)
    first_pin.unpin()

    for route in default_calls(gdr.library, call):
        for _attempt in range(FIRST_COPY_ATTEMPTS):
            with gdr.pin(buffer) as pin:
                if not (evidence := slow_first_copy(_controls, route, call, pin.map())):
                    break
        else:
            _controls.blame(SLOW_CODES[call], f"{evidence}; it was slow on each of {FIRST_COPY_ATTEMPTS} new mappings")


@alone()
def test_a_write_does_not_wait_for_another_thread(_controls: Controls, gpu: Device, gdr: Connection) -> None:
    """Small writes, and reads too, go on while another thread makes long copies, as libfabric's threads do."""
    if len(cpus := usable_cpus()) < 2:
        pytest.skip("needs two CPUs")
    mapping = mapped(gpu, gdr, size=2 * LONG_COPY).mapping

    for call, other in product((WRITE, READ), repeat=2):
        if evidence := waits_for_another_thread(mapping, call, other, _controls.plain(other), [cpus[0], cpus[-1]]):
            _controls.blame(SLOW_CODES[call], evidence)


def any_write(controls: Controls, seed: int) -> list[Shape]:
    if controls.is_quick:
        return sample_shapes(ROOM, seed)
    return small_shapes(ROOM, seed) + large_shapes(ROOM, seed, each_alignment_to=MIB) + large_ragged_shapes(ROOM, seed)


def assert_prompt(controls: Controls, tally: Tally) -> None:
    __tracebackhide__ = True
    if tally.worse:
        controls.blame(SpeedCode.LATE_WRITES, tally.worse)
    if tally.plain.total > tally.plain.copies / 20 and controls.target.gpu.other_processes == 0:
        controls.notes.findings.append(controls.target.finding(SpeedCode.UNSTABLE_LATENCY, str(tally)))
    if tally.plain.total >= tally.plain.copies / 3:
        pytest.skip(f"needs a plain loop whose writes arrive promptly: {tally}")
    controls.notes.recorded = str(tally)


@quick
@with_room
def test_a_small_write_arrives_promptly(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """Once its call has returned, a write of any size and alignment reaches a running kernel as a plain loop's does."""
    assert_prompt(_controls, beside_a_kernel(_controls, _search, gpu, gdr, ARRIVAL, any_write, 0.03))


@with_room
def test_a_flag_after_data_arrives_promptly(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """A flag that is written straight after its data, in one mapping or two, reaches a running kernel as promptly."""
    flags = partial(flags_in, other=mapped(gpu, gdr, size=GPU_PAGE).mapping, sizes=(8, 4, 1, 8))

    def shapes(_: Controls, seed: int) -> list[Shape]:
        return sample_shapes(ROOM, seed)

    assert_prompt(_controls, beside_a_kernel(_controls, _search, gpu, gdr, ARRIVAL, shapes, 0.008, flags=flags))
