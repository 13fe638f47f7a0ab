"""Consumers: each program's way of loading the library, its version rule and its calls, replayed."""

from collections.abc import Callable

import pytest

from pytest_gdrcopy.cuda import Allocator, Buffer, Device
from pytest_gdrcopy.gdr import Connection, Library, Mapping
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.node.consumers.programs import CONSUMERS, library_of, obstacles
from pytest_gdrcopy.target import Target
from pytest_gdrcopy.units import GPU_BLOCK, GPU_PAGE, MIB, round_up

from .support import assert_same, filled, fresh_content, in_threads

consumer = pytest.mark.gdr_consumer


@pytest.fixture
def theirs(request: pytest.FixtureRequest, gdr_library: Library, _gpu_session: GpuSession) -> Callable[[], Connection]:
    """Connects as the consumer would: through the library that the loader gives it, whichever is under test."""
    (name,), target = next(request.node.iter_markers("gdr_consumer")).args, _gpu_session.target

    def connect() -> Connection:
        if obstacle := obstacles(target.node, target.flavor).get(name):
            if name not in target.settings.consumers:
                pytest.xfail(obstacle)
            pytest.fail(obstacle, pytrace=False)
        found = library_of(name, target.node)
        connection = _gpu_session.library(found.path if found else None).open(target.flavor.backend)
        if CONSUMERS[name].asks_driver_version:
            connection.driver_version()
        return connection

    return connect


def unaligned_buffer(gpu: Device, size: int) -> Buffer:
    gpu.allocate(512, Allocator.PACKED)
    return gpu.allocate(size, Allocator.PACKED)


def map_rounded_out(gdr: Connection, buffer: Buffer) -> tuple[Mapping, int]:
    """The pages that the buffer touches, and where it starts in them."""
    lead = buffer.address % GPU_PAGE
    return gdr.pin(buffer.address - lead, round_up(lead + buffer.size, GPU_PAGE)).map(), lead


def check_copy(buffer: Buffer, mapping: Mapping, lead: int, at: int, size: int) -> None:
    mapping.write(content := fresh_content(size), lead + at)
    assert_same(buffer.read(size, at), content)
    buffer.write(content := fresh_content(size), at)
    assert_same(mapping.read(size, lead + at), content)


@consumer("ucx")
def test_ucx(gpu: Device, theirs: Callable[[], Connection]) -> None:
    """UCX finds libgdrapi.so.2, pins overlapping regions rounded out to 64 KiB, and copies at any alignment."""
    gdr = theirs()
    for buffer in [unaligned_buffer(gpu, size) for size in (700, 3000, 100_000)]:
        mapping, lead = map_rounded_out(gdr, buffer)
        assert mapping.pin.info().va == buffer.address - lead
        for at, size in (0, buffer.size), (1, 1), (3, 61), (buffer.size - 9, 9):
            check_copy(buffer, mapping, lead, at, size)


@consumer("nccl")
def test_nccl(gpu: Device, theirs: Callable[[], Connection]) -> None:
    """NCCL finds libgdrapi.so, accepts both versions, asks the old info call, stores, and flushes with a read."""
    gdr = theirs()
    buffer = unaligned_buffer(gpu, 2 * GPU_PAGE - 1)
    skipped = -buffer.address % GPU_PAGE
    mapping = gdr.pin(buffer, GPU_PAGE, offset=skipped).map()
    assert mapping.pin.info(legacy=True).va == buffer.address + skipped

    mapping.store(content := fresh_content(512))

    assert mapping.load(4, width=4) == content[:4]
    assert_same(buffer.read(512, skipped), content)


@consumer("libfabric")
def test_libfabric(gpu: Device, theirs: Callable[[], Connection]) -> None:
    """libfabric finds the library by either name, and copies from several threads with no lock."""
    gdr = theirs()
    buffer = unaligned_buffer(gpu, 4 * 5001)
    mapping, lead = map_rounded_out(gdr, buffer)

    in_threads(lambda number: check_copy(buffer, mapping, lead, number * 5001, 5001), 4)


@consumer("nvshmem")
def test_nvshmem(gpu: Device, theirs: Callable[[], Connection], gdr_target: Target) -> None:
    """NVSHMEM finds libgdrapi.so.2, maps a whole chunk of its heap, and loads and stores up to 8 bytes."""
    gdr = theirs()
    allocator = Allocator.VMM if "vmm-rdma" in gdr_target.gpu.features else Allocator.CUMEMALLOC
    heap = gpu.allocate(max(GPU_BLOCK, min(16 * MIB, gdr_target.room)), allocator)
    content = filled(heap)
    mapping = gdr.pin(heap).map()
    assert mapping.pin.info(legacy=True).va == heap.address

    for width in 1, 2, 4, 8:
        for at in width * 64, heap.size // 2 + width * 64, heap.size - width * 64:
            assert mapping.load(width, at, width=width) == content[at : at + width]
            mapping.store(value := fresh_content(width), at, width=width)
            assert heap.read(width, at) == value


@consumer("aws-ofi-nccl")
def test_aws_ofi_nccl(gpu: Device, theirs: Callable[[], Connection]) -> None:
    """aws-ofi-nccl finds libgdrapi.so, sees 2.5 in both library and driver as GIN needs, and copies."""
    gdr = theirs()
    buffer = unaligned_buffer(gpu, 4096)
    mapping, lead = map_rounded_out(gdr, buffer)

    for size in 8, 4096:
        check_copy(buffer, mapping, lead, 0, size)
