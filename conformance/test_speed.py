"""Speed: copies are not many times slower than anyone has published, and a small write is not held back."""

from typing import NoReturn

import pytest

from pytest_gdrcopy.bench.controls import CONTROL_LEAD, FLOORS, Lateness, best_rate
from pytest_gdrcopy.bench.pingpong import NoAnswer, Trips, flag_in, lifetime_for, resident_kernel, word_in
from pytest_gdrcopy.bench.timing import Copy, copy_loop, gdr_copy, sample
from pytest_gdrcopy.cuda import Allocator, Device
from pytest_gdrcopy.gdr import Connection
from pytest_gdrcopy.markers import Requirement, alone, requires
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.figures import READ, WRITE
from pytest_gdrcopy.results.findings import Defect, Inconclusive
from pytest_gdrcopy.target import Target
from pytest_gdrcopy.units import GPU_PAGE, format_size, format_time

from .kernels import Record, needing_a_kernel
from .support import quick

pytestmark = [quick, alone()]
# Together, and with every second look taken, these stay under 0.1 s a GPU.
FIRST_LOOK, SECOND_LOOK, TRIPS_TIME = 0.002, 0.015, 0.03
LEAST_PAIRS, MOST_PAIRS = 32, 10_000
FAST_WRITES = Requirement("write-combined or cached mappings", lambda t: t.flavor.mapping_type in ("wc", "cache"))
FAST_READS = Requirement(
    "cached mappings, or x86-64's streaming loads",
    lambda t: t.flavor.mapping_type == "cache" or (t.flavor.mapping_type, t.node.architecture) == ("wc", "x86_64"),
)


def blame(target: Target, code: SpeedCode, evidence: str) -> NoReturn:
    __tracebackhide__ = True
    if target.gpu.other_processes:
        raise Inconclusive(GpuCode.GPU_BUSY, f"{evidence}, but another job is using this GPU, and perhaps its link")
    raise Defect(code, evidence)


def check_rate(target: Target, gpu: Device, gdr: Connection, name: str, code: SpeedCode) -> str:
    __tracebackhide__ = True
    size, floor = GPU_PAGE, FLOORS[name]
    mapping, host = gdr.pin(gpu.allocate(size)).map(), gpu.allocate(2 * size, Allocator.PINNED_HOST)
    copy = gdr_copy(name, mapping, 0, host.address, size)
    ours = copy_loop(name, copy, isolated=True)
    control = copy_loop("memcpy", Copy(to=host.address + size, source=host.address, size=size), isolated=True)

    rate, control_rate = best_rate(ours, size, FIRST_LOOK), best_rate(control, size, FIRST_LOOK)
    if rate < floor:
        rate = max(rate, best_rate(ours, size, SECOND_LOOK))

    seen = f"{name} of {format_size(size)} ran at {rate:,.0f} MiB/s at best, and in host memory at {control_rate:,.0f}"
    if rate >= floor:
        return seen
    if control_rate < CONTROL_LEAD * rate:
        pytest.skip(f"needs a CPU that is fast enough to tell: {seen}")
    seen += f"; the floor is {floor:,}"
    if name == WRITE:
        without_library = best_rate(copy_loop("memcpy", copy._replace(function=0), isolated=True), size, FIRST_LOOK)
        seen += f". memcpy into the same mapping ran at {without_library:,.0f}"
    blame(target, code, seen)


@requires(FAST_WRITES)
def test_writes_are_fast(gdr_target: Target, gpu: Device, gdr: Connection, _record: Record) -> None:
    """gdr_copy_to_mapping reaches 1 GiB/s, which takes write-combining or a cache."""
    _record(check_rate(gdr_target, gpu, gdr, WRITE, SpeedCode.WRITE_COMBINING_LOST))


@requires(FAST_READS)
def test_reads_are_fast(gdr_target: Target, gpu: Device, gdr: Connection, _record: Record) -> None:
    """gdr_copy_from_mapping reaches 50 MiB/s, which takes streaming loads or a cache."""
    _record(check_rate(gdr_target, gpu, gdr, READ, SpeedCode.SLOW_READS))


def test_a_small_write_arrives_promptly(gdr_target: Target, gpu: Device, gdr: Connection, _record: Record) -> None:
    """A flag that is written through a mapping reaches a running kernel as promptly as one in host memory."""
    mailbox = gpu.allocate(GPU_PAGE)
    mapping = gdr.pin(mailbox).map()
    in_host, reply = (gpu.allocate(4096, Allocator.PINNED_HOST) for _ in range(2))

    with (
        needing_a_kernel(),
        resident_kernel(gpu, in_host, reply, 0, lifetime_for(TRIPS_TIME), other_mailbox=mailbox),
        Trips((flag_in(in_host), flag_in(mailbox, mapping)), Copy(source=reply.address)) as trips,
    ):
        try:
            sample(trips, 0, least=2)  # the launch, and the first touch of each page
            times = sample(trips, TRIPS_TIME, least=2 * LEAST_PAIRS, most=2 * MOST_PAIRS)
        except NoAnswer as error:
            if error.sequence % 2 == 0 and word_in(mapping) != error.sequence:
                raise Defect(SpeedCode.LATE_WRITES, f"{error}, as it never reached the GPU's memory") from None
            raise

    found = Lateness.of(times[1::2], control=times[0::2])
    seen = (
        f"of {found.pairs:,} round trips, {found.late:,} were late through the mapping (median "
        f"{format_time(found.median_ns)}, slowest {format_time(found.slowest_ns)}), and {found.control_late:,} "
        f"through host memory (median {format_time(found.control_median_ns)})"
    )
    if found.beyond_chance:
        blame(gdr_target, SpeedCode.LATE_WRITES, seen)
    _record(seen)
