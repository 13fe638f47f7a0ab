"""Resources: fds, mappings, heap, GPU memory and pins all come back."""

import ctypes
from collections.abc import Callable

import pytest

from pytest_gdrcopy.cuda import Allocator, Buffer, Device
from pytest_gdrcopy.gdr import Connection, Library
from pytest_gdrcopy.host import open_files
from pytest_gdrcopy.isolation.process import Channel, Child
from pytest_gdrcopy.isolation.workbench import Workbench
from pytest_gdrcopy.markers import Requirement, requires, upstream
from pytest_gdrcopy.plugin.serving import SERVER
from pytest_gdrcopy.requirements import DMABUF, FOREIGN_CLOSE, GDRDRV, IDLE_GPU, PEER, room
from pytest_gdrcopy.units import GPU_PAGE, MIB

from .gauges import ATTEMPTS, assert_comes_back, gauges
from .support import mapped, refused

HELD = 16 * MIB
PINS = 4
CYCLES = 64
Release = Callable[[], object]
SHARED_GPU = Requirement("a GPU that is in use; on an idle one its sibling runs", lambda t: not IDLE_GPU.holds(t))
# NVIDIA's driver looks a traditional pin up by the calling process. It keeps one that another process releases,
# while gdrdrv frees its own record of it, and the next free of that memory calls back into the freed record.
FOREIGN_RELEASE = Requirement(
    "persistent mappings, or --gdr-allow-unsafe: with traditional ones it can corrupt kernel memory",
    lambda t: t.flavor.mapping_mode == "persistent" or t.settings.allow_unsafe,
)
GLIBC = Requirement("glibc's mallinfo", lambda t: hasattr(ctypes.CDLL(None), "mallinfo"))


def pinned(gpu: Device, gdr: Connection, allocator: Allocator) -> Buffer:
    buffer = gpu.allocate(HELD, allocator)
    for _ in range(PINS):
        gdr.pin(buffer, GPU_PAGE)
    gdr.pin(buffer).map(GPU_PAGE).unmap()
    return buffer


def assert_steady(cycle: Callable[[], object], measure: Callable[[], int], unit: str, least: int = CYCLES // 8) -> None:
    """The first rounds may fill caches, so it fails only if every round grows."""
    __tracebackhide__ = True
    for _ in range(ATTEMPTS):
        cycle()
        before = measure()
        for _ in range(CYCLES):
            cycle()
        if (growth := measure() - before) < least:
            return
    pytest.fail(f"{CYCLES} cycles leaked {growth} {unit}, and so did the rounds before")


def cycles(gdr: Connection, buffer: Buffer) -> dict[str, Callable[[], object]]:
    def use() -> None:
        with gdr.pin(buffer, 2 * GPU_PAGE) as pin:
            pin.map(GPU_PAGE + 8)

    def close_with_a_pin() -> None:
        connection = gdr.library.open(gdr.backend)
        connection.pin(buffer, GPU_PAGE)
        connection.close(release=False)

    def be_refused() -> None:
        with refused():
            gdr.pin(0, GPU_PAGE)
        with gdr.pin(buffer, GPU_PAGE) as pin, refused():
            pin.map(0)

    return {"pin-and-map": use, "open-and-close": close_with_a_pin, "refusals": be_refused}


each_cycle = pytest.mark.parametrize("cycle", ["pin-and-map", "open-and-close", "refusals"])


@each_cycle
def test_fds_come_back(gpu: Device, gdr: Connection, cycle: str) -> None:
    """Many cycles of use, and many refused calls, leave no fd open."""
    assert_steady(cycles(gdr, gpu.allocate(MIB))[cycle], lambda: len(open_files()), "fds")


def test_mappings_come_back(gdr: Connection, gpu_buffer: Buffer, _workbench: Workbench) -> None:
    """Many cycles of map and unmap leave no shared region in the address space."""

    def shared_regions() -> int:
        return _workbench.host.read("/proc/self/maps").count(" rw-s ")

    with gdr.pin(gpu_buffer) as pin:
        before = shared_regions()
        pin.map()
        assert shared_regions() > before

    assert_steady(cycles(gdr, gpu_buffer)["pin-and-map"], shared_regions, "regions")


@requires(GDRDRV, GLIBC)
@pytest.mark.parametrize("cycle", ["pin-and-map", "open-and-close"])
def test_heap_memory_comes_back(gpu: Device, gdr: Connection, cycle: str) -> None:
    """The library frees what it allocates for a connection or a handle."""

    class HeapInfo(ctypes.Structure):
        _fields_ = (("before", ctypes.c_int * 7), ("in_use", ctypes.c_int), ("after", ctypes.c_int * 2))

    mallinfo = ctypes.CFUNCTYPE(HeapInfo)(("mallinfo", ctypes.CDLL(None)))
    smallest_chunk = 32
    assert_steady(cycles(gdr, gpu.allocate(MIB))[cycle], lambda: mallinfo().in_use, "bytes", CYCLES * smallest_chunk)


@requires(DMABUF)
def test_a_dmabuf_pin_takes_one_fd(gdr: Connection, gpu_buffer: Buffer) -> None:
    """On the dma-buf backend each pin holds one fd, until it is unpinned."""
    gdr.pin(gpu_buffer).unpin()  # CUDA may open files of its own the first time
    before = len(open_files())
    pins = [gdr.pin(gpu_buffer) for _ in range(PINS)]
    assert len(open_files()) == before + PINS

    for pin in pins:
        pin.unpin()

    assert len(open_files()) == before


@requires(IDLE_GPU, room(HELD))
@pytest.mark.parametrize("by", ["unpin", "unpin-after-the-free", "close"])
def test_gpu_memory_and_pins_come_back(
    gpu: Device, gdr_library: Library, gpu_allocator: Allocator, _workbench: Workbench, by: str
) -> None:
    """Once its pins are released, in either order or by the close, freed memory is free again."""

    def hold() -> Release:
        gdr = gdr_library.open(_workbench.target.flavor.backend)
        buffer = pinned(gpu, gdr, gpu_allocator)

        def unpin() -> None:  # the connection stays open, so that its close cannot hide a leak
            for pin in list(gdr._pins):
                pin.unpin()

        steps: list[Release] = [(lambda: gdr.close(release=False)) if by == "close" else unpin, buffer.free]
        return lambda: [step() for step in (steps[::-1] if by == "unpin-after-the-free" else steps)]

    assert_comes_back(gauges(_workbench, HELD, PINS), hold)


@requires(GDRDRV, FOREIGN_CLOSE, FOREIGN_RELEASE, IDLE_GPU, room(HELD))
@upstream("leakage_pin_pages_fork")
def test_pins_come_back_when_a_fork_closes_last(
    gpu: Device, gdr_library: Library, gpu_allocator: Allocator, _workbench: Workbench
) -> None:
    """When the owner closes its fd without unpinning, and a forked child closes it last, the pins are released."""

    def hold() -> Release:
        file = _workbench.open_driver()

        def close_on_request(channel: Channel) -> None:
            channel.recv()
            channel.send(file.close())  # type: ignore[func-returns-value]

        child = Child(close_on_request)
        buffer = gpu.allocate(HELD, gpu_allocator)
        for _ in range(PINS):
            file.pin(buffer.address, HELD)

        def release() -> None:
            with child:
                file.close()
                child.channel.send("close")
                child.receive()
            buffer.free()

        return release

    assert_comes_back(gauges(_workbench, HELD, PINS), hold)


@requires(PEER, IDLE_GPU, room(2 * HELD))
def test_everything_comes_back_after_a_kill(
    gpu: Device, gdr: Connection, _workbench: Workbench, request: pytest.FixtureRequest
) -> None:
    """A process that is killed with live mappings leaves no pin and no memory held, and ours are untouched."""
    ours, nursery = mapped(gpu, gdr), request.config.stash[SERVER].nursery

    def hold() -> Release:
        peer = nursery.new_peer()  # the memory that a warm peer's context gives back would hide a leak
        peer.gdr.pin(pinned(peer.gpu, peer.gdr, Allocator.CUMEMALLOC)).map()

        def release() -> None:
            peer.kill()
            assert ours.is_visible()

        return release

    assert_comes_back(gauges(_workbench, HELD, PINS), hold)


@requires(PEER, SHARED_GPU)
def test_a_kill_leaves_the_survivors_mapping_alone(
    gpu: Device, gdr: Connection, request: pytest.FixtureRequest
) -> None:
    """A process that is killed with a live mapping takes nothing of ours with it."""
    peer = request.config.stash[SERVER].nursery.new_peer()
    ours = mapped(gpu, gdr)
    mapped(peer.gpu, peer.gdr)

    peer.kill()

    assert ours.is_visible()
