"""gdrdrv's own interface, bypassing the library's checks. No unknown handle is used while a pin is live."""

import errno
import itertools
import mmap

import pytest

from pytest_gdrcopy.base.units import GPU_PAGE
from pytest_gdrcopy.case.markers import diagnoses, requires
from pytest_gdrcopy.case.requirements import (
    GDRDRV,
    PERSISTENT_MAPPINGS,
    PRIVATE_MAPPINGS,
    UNSAFE_ALLOWED,
    X86,
    driver,
)
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.cuda import Buffer, Device
from pytest_gdrcopy.gdr import Library, MappingType
from pytest_gdrcopy.gdr.access import probe
from pytest_gdrcopy.host import Host
from pytest_gdrcopy.host.driverfile import REQUESTS, DriverFile, Request, ask
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.isolation.peer import Peer
from pytest_gdrcopy.isolation.process import can_make_pid_namespaces, run_as_process_1, run_forked
from pytest_gdrcopy.native.hostmem import locate, protect_memory, store_zeros
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.codes.defects import DefectCode
from pytest_gdrcopy.results.notes import CaseNotes
from pytest_gdrcopy.results.versions import numbers

from .checks import assert_revoked, assert_shows, control, control_shows
from .known_defects import as_in_known_releases, unless_known
from .loops.calls import DriverCalls
from .loops.program import Loop
from .support import extended, filled, quick, refused, refused_to_others, unknown_values

pytestmark = requires(GDRDRV)
SPAN = 4 * GPU_PAGE
OPERATIONS = {name: request.since for name, request in REQUESTS.items()} | {"mmap": "2.0"}
ON_A_HANDLE = "unpin", "callback_flag", "info", "info_v2", "mapping_type", "mmap"


def each_of(*names: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("operation", [pytest.param(n, marks=requires(driver(OPERATIONS[n]))) for n in names])


@pytest.fixture
def file(gdr_library: Library, _gpu_session: GpuSession) -> DriverFile:
    return _gpu_session.open_driver()


@pytest.fixture
def buffer(gpu: Device) -> Buffer:
    return gpu.allocate(SPAN)


def attempt(host: Host, fd: int, operation: str, address: int, handle: int) -> None:
    if operation == "mmap":
        host.unmap_driver(host.map_driver(fd, SPAN, handle * host.page_size), SPAN)
    elif operation in ON_A_HANDLE:
        ask(host, fd, operation, handle)
    else:
        ask(host, fd, operation, *{"attribute": [1], "version": []}.get(operation, [address, SPAN]))


def pin_after_control(file: DriverFile, buffer: Buffer, operation: str) -> int:
    """Check that the fd's owner can do the operation, and return the handle of a new pin."""
    attempt(file.host, file.fd, operation, buffer.address, file.pin(buffer.address, SPAN))
    return file.pin(buffer.address, SPAN)


def assert_still_usable(file: DriverFile, buffer: Buffer, handle: int) -> None:
    content = filled(buffer)
    assert_shows(probe(file.map(handle, SPAN), SPAN), content, "mapped after the refusal", CaseCode.WRONG_PAGES)


@quick
@each_of(*OPERATIONS)
def test_an_inherited_fd_is_refused(file: DriverFile, buffer: Buffer, operation: str) -> None:
    """The driver gives EACCES to a forked child for every ioctl and for mmap."""
    handle = pin_after_control(file, buffer, operation)

    with refused_to_others(f"a forked child's {operation} request on its parent's fd", errno.EACCES):
        run_forked(lambda: attempt(file.host, file.fd, operation, buffer.address, handle))

    assert_still_usable(file, buffer, handle)


@each_of(*OPERATIONS)
def test_a_passed_fd_is_refused(file: DriverFile, buffer: Buffer, gdr_peer: Peer, operation: str) -> None:
    """The driver gives EACCES, for every ioctl and for mmap, to a process that was sent the fd."""
    handle = pin_after_control(file, buffer, operation)

    with refused_to_others(f"another process's {operation} request on an fd that it was sent", errno.EACCES):
        gdr_peer.call(attempt, gdr_peer._gpu_session.host, gdr_peer.send_fd(file.fd), operation, buffer.address, handle)

    assert_still_usable(file, buffer, handle)


@extended  # a node's auditing may report a new namespace
def test_the_owners_pid_in_another_namespace_is_refused(_gpu_session: GpuSession) -> None:
    """The driver gives EACCES to a process that has the owner's PID in another namespace, as in another container."""
    if not can_make_pid_namespaces():
        pytest.skip("needs PID namespaces, which this user cannot make here")
    host = _gpu_session.host

    def owner() -> None:
        ask(host, fd := host.open_driver(), "version")
        with refused_to_others("a request by process 1 of one PID namespace on the fd of another's", errno.EACCES):
            run_as_process_1(lambda: ask(host, fd, "version"))

    run_as_process_1(owner)


@diagnoses(CaseCode.FOREIGN_ACCESS)
@requires(PRIVATE_MAPPINGS)
def test_a_refused_fork_leaves_a_live_mapping_alone(file: DriverFile, buffer: Buffer) -> None:
    """After a forked child's mmap is refused, the driver still knows of the owner's mapping, and so can revoke it."""
    handle = file.pin(buffer.address, SPAN)
    unmapped = file.ask("info", handle)
    file.map(handle, SPAN)
    while_mapped = file.ask("info", handle)
    with control(CaseCode.WRONG_PIN_INFO):
        assert while_mapped != unmapped, "the driver's info on a pin is the same before and after its mmap"

    with control(), refused_to_others("a forked child's mmap of its parent's fd", errno.EACCES):
        run_forked(lambda: attempt(file.host, file.fd, "mmap", buffer.address, handle))

    assert file.ask("info", handle) == while_mapped, "a forked child's refused mmap changed its parent's pin"


@each_of("pin", "pin_v2")
def test_each_pin_request_follows_the_mapping_mode(
    file: DriverFile, buffer: Buffer, gdr_target: Target, operation: str
) -> None:
    """Whichever ioctl made a pin, its mapping outlives the free exactly when mappings are persistent."""
    content = filled(buffer)
    address = file.map(file.ask(operation, buffer.address, SPAN)[-1], SPAN)
    control_shows(probe(address, SPAN), content)

    buffer.free()

    check = assert_shows if PERSISTENT_MAPPINGS.holds(gdr_target) else assert_revoked
    check(probe(address, SPAN), content, "after cuMemFree")


def test_a_read_only_mapping_cannot_be_written(file: DriverFile, buffer: Buffer) -> None:
    """A mapping that was asked for with PROT_READ shows the buffer, and a store to any page of it faults."""
    content = filled(buffer)
    address = file.map(file.pin(buffer.address, SPAN), SPAN, mmap.PROT_READ)
    control_shows(probe(address, SPAN), content)

    for offset in range(0, SPAN, GPU_PAGE):
        with refused("a store to a read-only mapping", errno.EFAULT, code=CaseCode.WRONG_MAPPING_SIZE):
            store_zeros(address + offset, 8)


@each_of("pin", "pin_v2")
def test_a_pin_that_gives_no_handle_is_undone(
    file: DriverFile, buffer: Buffer, _gpu_session: GpuSession, operation: str
) -> None:
    """A pin request in read-only memory, where its handle cannot be written, gives EFAULT and leaves no pin."""
    request, calls = REQUESTS[operation], DriverCalls(file)
    with mmap.mmap(-1, mmap.PAGESIZE) as fields:
        request.layout.pack_into(fields, 0, buffer.address, SPAN, 0, 0, 0)
        address = locate(memoryview(fields))[0]
        protect_memory(address, mmap.PAGESIZE, mmap.PROT_READ)
        calls.ioctl(f"the {operation} request in read-only memory", request.code, address, (errno.EFAULT,))
        Loop(_gpu_session, calls.program).run(rounds=1)

    with refused("the info request after an fd's only pin had failed", errno.EINVAL, code=CaseCode.PINS_LEAK):
        file.ask("info", 0)  # the first handle of every fd


@each_of(*ON_A_HANDLE)
def test_a_released_handle_is_refused(file: DriverFile, buffer: Buffer, operation: str) -> None:
    """Once a connection's only pin is released, its handle gives EINVAL."""
    handle = file.pin(buffer.address, SPAN)
    file.ask("unpin", handle)

    with refused(f"the {operation} request with a released handle", errno.EINVAL):
        attempt(file.host, file.fd, operation, buffer.address, handle)


@diagnoses(CaseCode.WRONG_SELF_DESCRIPTION)
def test_the_driver_accepts_every_library_of_its_series(file: DriverFile, gdr_target: Target) -> None:
    """The version ioctl gives the module's own version, and asks for no library newer than that."""
    own, oldest = (divmod(number, 1 << 16) for number in file.ask("version"))
    own_text, loaded = f"{own[0]}.{own[1]}", gdr_target.node.driver.version

    assert own == numbers(loaded)[:2], f"the version ioctl gives {own_text}, and the loaded module is {loaded}"
    assert (2, 0) <= oldest <= own, f"gdrdrv {own_text} asks for a library of at least {oldest[0]}.{oldest[1]}"


def test_an_unknown_request_is_refused(file: DriverFile) -> None:
    """An ioctl that the driver does not have gives ENOTTY, which tells a newer library that it is too old."""
    file.ask("version")

    with refused("an ioctl that does not exist", errno.ENOTTY):
        file.host.ioctl(file.fd, Request(200, REQUESTS["version"].layout, "").code, bytearray(64))


@quick
@diagnoses(CaseCode.HANDLES_COLLIDE)
def test_handles_never_share_an_mmap_offset(file: DriverFile, buffer: Buffer) -> None:
    """Each handle owns as many offsets as its pin has host pages: revocation works by offset."""
    sizes = [SPAN, GPU_PAGE, SPAN, 2 * GPU_PAGE, GPU_PAGE]
    ranges = sorted((file.pin(buffer.address, size) * file.host.page_size, size) for size in sizes)

    for (start, size), (following, _) in itertools.pairwise(ranges):
        assert start + size <= following, (
            f"a pin of {size} bytes has mmap offset {start:#x}, and another {following:#x}"
        )


@requires(driver("2.5"))
@pytest.mark.parametrize("what", ["pin-flag", "attribute", "mapping-type"])
def test_an_unknown_value_is_refused(file: DriverFile, buffer: Buffer, gdr_target: Target, what: str) -> None:
    """A pin flag, an attribute or a mapping type that the driver does not know gives EINVAL."""
    name, arguments, known, last = {
        "pin-flag": ("pin_v2", [buffer.address, SPAN], 0, 1),
        "attribute": ("attribute", [], 1, 3 if gdr_target.driver_at_least("2.7") else 2),
        "mapping-type": ("mapping_type", [file.pin(buffer.address, SPAN)], 0, 3),
    }[what]
    file.ask(name, *arguments, known)

    for value in unknown_values(gdr_target, "backend", after=last):
        with refused(f"the {name} request with {what} {value}", errno.EINVAL):
            file.ask(name, *arguments, value)


@requires(driver("2.5"))
def test_a_mapped_pin_keeps_its_type(file: DriverFile, buffer: Buffer) -> None:
    """Asking for a mapping type while the pin is mapped gives EBUSY."""
    handle = file.pin(buffer.address, SPAN)
    file.ask("mapping_type", handle, MappingType.NONE)
    file.map(handle, SPAN)

    with refused("a request for a mapping type on a mapped pin", errno.EBUSY):
        file.ask("mapping_type", handle, MappingType.NONE)


@requires(driver("2.5"), X86)
def test_the_driver_refuses_a_type_that_the_platform_lacks(file: DriverFile, buffer: Buffer) -> None:
    """On x86-64, asking for a cached or a device mapping gives EOPNOTSUPP, and not only the library's later error."""
    handle = file.pin(buffer.address, SPAN)

    for kind in MappingType.CACHE, MappingType.DEVICE:
        with refused(f"on x86-64, a request for the type {kind.name}", errno.EOPNOTSUPP):
            file.ask("mapping_type", handle, kind)


@requires(driver("2.5"), PERSISTENT_MAPPINGS)
def test_a_persistent_driver_refuses_tokens(
    file: DriverFile, buffer: Buffer, gdr_target: Target, _notes: CaseNotes
) -> None:
    """With persistent mappings, a pin with P2P tokens gives EINVAL; they are not silently dropped."""
    file.pin(buffer.address, SPAN)

    with as_in_known_releases(gdr_target, "backend", _notes), refused("a persistent pin with P2P tokens", errno.EINVAL):
        file.ask("pin", buffer.address, SPAN, 1, 1)


@requires(UNSAFE_ALLOWED)
def test_a_handle_is_mapped_only_once(file: DriverFile, buffer: Buffer) -> None:
    """A second mmap of a handle gives EINVAL. It is unsafe, because the refusal makes gdrdrv forget the first."""
    handle = file.pin(buffer.address, SPAN)
    file.map(handle, SPAN)

    with refused("a second mmap of a handle", errno.EINVAL):
        file.map(handle, SPAN)


@requires(UNSAFE_ALLOWED)
def test_a_released_handle_does_not_reach_another_pin(file: DriverFile, buffer: Buffer, gdr_target: Target) -> None:
    """While other pins live, a released handle gives EINVAL. No known release does this."""
    file.pin(buffer.address, SPAN)
    released = file.pin(buffer.address, GPU_PAGE)
    file.ask("unpin", released)

    with (
        unless_known(DefectCode.HANDLE_LOOKUP, gdr_target),
        refused("the info request with a released handle", errno.EINVAL),
    ):
        file.ask("info", released)
