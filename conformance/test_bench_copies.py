"""Benchmarks of copies and of the API, in place of copylat, copybw and apiperf."""

from collections.abc import Callable

import pytest

from pytest_gdrcopy.bench.harness import Bench
from pytest_gdrcopy.bench.timing import Timing, time_api, time_cuda_copy, time_gdr_copy
from pytest_gdrcopy.cuda import Buffer
from pytest_gdrcopy.gdr import Connection
from pytest_gdrcopy.markers import Requirement, requires
from pytest_gdrcopy.results.figures import CUMEMCPY_OF, READ, WRITE
from pytest_gdrcopy.units import GPU_PAGE, KIB, MIB

from .sizes import check_size, each_pin_size, each_size
from .support import assert_carries_data, assert_same, fresh_content
from .sweeps import both_directions

pytestmark = [pytest.mark.gdr_benchmark, each_size, each_pin_size]
NAMES = {"write": WRITE, "read": READ}
CHUNK = 4 * MIB
TWO_SOCKETS = Requirement(
    "CPUs both on the GPU's NUMA node and off it",
    lambda t: (
        str(t.gpu.numa_node) in t.node.numa_cpus and len(t.node.numa_cpus) > 1 and t.settings.bench.affinity == "near"
    ),
)


def checked(direction: str, device: Buffer, host: Buffer, offset: int, run: Callable[[], Timing]) -> Timing:
    """Give the two sides different data, run the timed copies, and check that the source's arrived."""
    ends = [(host, 0), (device, offset)]
    (source, source_at), (to, to_at) = ends if direction == "write" else ends[::-1]
    chunks = [(at, min(CHUNK, host.size - at)) for at in range(0, host.size, CHUNK)]
    content = fresh_content(min(CHUNK, host.size) + len(chunks))
    inverted = content.translate(bytes(range(255, -1, -1)))
    for number, (at, size) in enumerate(chunks):
        source.write(content[number : number + size], source_at + at)
        to.write(inverted[number : number + size], to_at + at)
    timing = run()
    for number, (at, size) in enumerate(chunks):
        part = slice(number, number + size)
        assert_same(to.read(size, to_at + at), content[part], inverted[part], f"the data from byte {at}")
    return timing


def measure_gdr_copy(bench: Bench, direction: str, size: int) -> None:
    offset, name = bench.settings.offset, NAMES[direction]
    device = bench.allocate(offset + size, to_map=True)
    mapping, host = bench.map(device), bench.allocate_host(size)
    timing = checked(
        direction,
        device,
        host,
        offset,
        lambda: time_gdr_copy(name, mapping, offset, host.address, size, bench.settings.seconds),
    )
    bench.record(name, size, timing, offset=offset)


@both_directions
def test_gdr_copy(_bench: Bench, gdr: Connection, direction: str, size: int) -> None:
    """The time of gdr_copy_to_mapping or gdr_copy_from_mapping, with the data checked."""
    check_size(size)
    measure_gdr_copy(_bench, direction, size)


@requires(TWO_SOCKETS)
@both_directions
def test_gdr_copy_from_the_far_socket(_bench: Bench, gdr: Connection, direction: str) -> None:
    """The same copy of 128 KiB, from CPUs that are not on the GPU's NUMA node."""
    _bench.bind("far")
    measure_gdr_copy(_bench, direction, 128 * KIB)


@both_directions
def test_cumemcpy(_bench: Bench, direction: str, size: int) -> None:
    """The time of cuMemcpy with pinned host memory, to compare with at each size."""
    check_size(size)
    offset = _bench.settings.offset
    device, host = _bench.allocate(offset + size, to_map=False), _bench.allocate_host(size)
    ends = (device.address + offset, host.address)[:: 1 if direction == "write" else -1]
    timing = checked(
        direction,
        device,
        host,
        offset,
        lambda: time_cuda_copy(device.device, ends[0], ends[1], size, _bench.settings.seconds),
    )
    _bench.record(CUMEMCPY_OF[NAMES[direction]], size, timing, offset=offset)


def test_api_calls(_bench: Bench, gdr: Connection, pin_size: int) -> None:
    """The time of each of pin, map, get_info, unmap and unpin, after which a mapping still carries data."""
    buffer = _bench.allocate(pin_size, to_map=True)
    _bench.map(buffer).pin.unpin()

    timings = time_api(gdr, buffer.address, pin_size, _bench.requested_type, 3 * _bench.settings.seconds)

    assert_carries_data(buffer, gdr.pin(buffer).map(GPU_PAGE))
    for name, timing in timings.items():
        _bench.record(name, pin_size, timing)
