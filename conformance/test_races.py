"""Races, in native loops. A faulty driver may not survive them, so they are at the extended level."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE
from pytest_gdrcopy.case.markers import Requirement, requires, searches
from pytest_gdrcopy.case.requirements import GDRDRV, PEER, RELEASE_WHILE_MAPPED, TRADITIONAL_MAPPINGS, room
from pytest_gdrcopy.case.search import Search
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.cuda import Device
from pytest_gdrcopy.gdr import Connection, Library, Pin
from pytest_gdrcopy.isolation.fork_server import PeerForkServer
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.isolation.peer import Peer
from pytest_gdrcopy.isolation.process import ChildDied
from pytest_gdrcopy.native.hostmem import libc_address, memory_file
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.findings import Defect

from .loops.calls import (
    Calls,
    DriverCalls,
    LibraryCalls,
    allocate,
    expect_own_pin,
    expect_revoked,
    expect_to_show,
    free,
)
from .loops.program import LIBC, Cell, Loop, Program, Value
from .support import extended, filled, fresh_content, mapped

pytestmark = [extended, requires(GDRDRV, RELEASE_WHILE_MAPPED)]  # a round that fails leaves its mapping
THREADS, BURST = 3, 48
SLICE = 0.1  # seconds between reports of progress to the pytest process
SPAN = GPU_BLOCK  # a long call is easier to overlap
MAY_BE_GONE = 0, errno.EINVAL
# A free that races with an unpin, a close or an exit can end with the GPU driver's callback and gdrdrv both
# releasing the pin. Even healthy releases count that twice, and a later unload of gdrdrv crashes the kernel.
FREE_AGAINST_UNPIN = Requirement(
    "persistent mappings, or --gdr-allow-unsafe: with traditional ones, gdrdrv can then no longer be unloaded",
    lambda t: t.flavor.mapping_mode == "persistent" or t.settings.allow_unsafe,
)
Race = Callable[..., None]


@pytest.fixture
def race(_gpu_session: GpuSession, _search: Search, _record: Callable[[str], None]) -> Race:
    """Runs programs against each other for the case's share of the time, and records how often they overlapped."""

    def run(*programs: Program) -> None:
        __tracebackhide__ = True
        loop = Loop(_gpu_session, *programs)
        try:
            for _ in _search.rounds():
                loop.run(seconds=SLICE)
        except Defect as defect:
            raise Defect(defect.code, f"with {len(programs)} threads at once, {defect.evidence}") from None
        if not loop.overlapped:
            pytest.skip(f"needs two CPUs at once: none of {loop.rounds} rounds overlapped")
        _record(f"{loop.overlapped:,} of {loop.rounds:,} rounds overlapped")

    return run


@pytest.fixture
def scratch_fd() -> Iterator[int]:
    yield (fd := memory_file("scratch"))
    os.close(fd)


def use_a_pin(calls: Calls, address: int, content: bytes, *, v2: bool, with_a_mapping: bool = True) -> None:
    """A pin's whole life, with a check at each step that it is still this thread's own."""
    handle = calls.pin(address, len(content), v2=v2)[1]
    expect_own_pin(calls, handle, address, mapped=(0,))
    if with_a_mapping:
        use_a_mapping(calls, handle, address, content)
    calls.unpin(handle)


def use_a_mapping(calls: Calls, handle: Value, address: int, content: bytes) -> None:
    mapping = calls.map(handle, len(content))[1]
    for end in range(GPU_PAGE, len(content) + 1, GPU_PAGE):
        expect_to_show(calls.program, mapping, content, end - 8)
    expect_own_pin(calls, handle, address, mapped=(1,))
    if isinstance(calls, LibraryCalls):
        calls.copy_through(handle, mapping, 3, fresh_content(197))
    calls.unmap(handle, mapping, len(content))
    expect_own_pin(calls, handle, address, mapped=(0,))


def own_pages(gpu: Device) -> list[tuple[int, bytes]]:
    """For each thread, an address and what it holds. Their sizes differ, so that no mix-up goes unseen."""
    buffer = gpu.allocate(GPU_BLOCK)
    content, starts = filled(buffer), [8 * GPU_PAGE * number for number in range(THREADS)]
    return [(buffer.address + start, content[start : start + (n + 1) * GPU_PAGE]) for n, start in enumerate(starts)]


@pytest.mark.parametrize("requests", ["pins", "mappings", "both"])
@searches(2)
def test_the_driver_takes_requests_from_many_threads(
    gpu: Device, gdr_library: Library, _gpu_session: GpuSession, race: Race, requests: str
) -> None:
    """Threads that pin, ask, map and release on one fd each get their own pins, and their own memory."""
    file, programs, v2 = _gpu_session.open_driver(), [], _gpu_session.target.driver_at_least("2.5")
    for number, (address, content) in enumerate(own_pages(gpu)):
        programs.append((calls := DriverCalls(file)).program)
        with calls.program.window():
            if requests == "mappings":
                use_a_mapping(calls, file.pin(address, len(content)), address, content)
            else:
                use_a_pin(calls, address, content, v2=v2 and number == 1, with_a_mapping=requests == "both")

    race(*programs)


@pytest.mark.parametrize("against", ["pins", "mappings"])
@searches(2)
def test_queries_are_answered_beside_other_calls(gpu: Device, gdr: Connection, race: Race, against: str) -> None:
    """While one thread pins and unpins, or all map and unmap, queries on that connection describe their own pins."""
    (address, content), *others = own_pages(gpu)
    programs = [(busy := LibraryCalls(gdr.library, gdr.handle)).program]
    with busy.program.window():
        if against == "pins":
            use_a_pin(busy, address, content, v2=False)
        else:
            use_a_mapping(busy, gdr.pin(address, len(content)).handle, address, content)
    for address, content in others:
        programs.append((calls := LibraryCalls(gdr.library, gdr.handle)).program)
        handle = gdr.pin(address, len(content)).handle
        with calls.program.window():
            expect_own_pin(calls, handle, address, mapped=(0,))
            if against == "mappings":
                use_a_mapping(calls, handle, address, content)

    race(*programs)


@pytest.mark.parametrize("against", ["other-pins", "its-mappings"])
@requires(room(2 * GPU_BLOCK))
@searches(3)
def test_a_pin_can_be_polled(gpu: Device, gdr: Connection, race: Race, against: str) -> None:
    """Threads that poll a pin get its answers, and do not disturb one that maps it, or makes bursts of other pins."""
    buffer = gpu.allocate(GPU_PAGE)
    address, content, oldest = buffer.address, filled(buffer), gdr.pin(buffer).handle
    busy, describing, polling = (LibraryCalls(gdr.library, gdr.handle) for _ in range(3))
    with busy.program.window():
        if against == "its-mappings":
            use_a_mapping(busy, oldest, address, content)
        else:
            for handle in [busy.pin(address, GPU_PAGE)[1] for _ in range(BURST)]:
                busy.unpin(handle)
    # One request per thread: a request that waits for the lock would hide the race of one that fails to take it.
    with describing.program.window():
        va = describing.info(oldest)[1]
        describing.program.expect(va, (address,), CaseCode.WRONG_PIN_INFO, "a pin's info had another address")
    with polling.program.window():
        flag = polling.callback_flag(oldest)[1]
        polling.program.expect(flag, (0,), CaseCode.WRONG_PIN_INFO, "the callback flag was set with no free")

    race(busy.program, describing.program, polling.program)


@searches(2)
def test_threads_share_a_mapping(gpu: Device, gdr: Connection, race: Race) -> None:
    """Threads that copy to and from adjacent bytes of one mapping, and ask about it, do not disturb one another."""
    shared, programs = mapped(gpu, gdr), []
    for number in range(THREADS):
        programs.append((calls := LibraryCalls(gdr.library, gdr.handle)).program)
        with calls.program.window():
            for offset, size in (0, 8), (32, 1), (41, 3), (65, 13), (131, 100), (512, 256), (2001, 4100):
                calls.copy_through(
                    shared.pin.handle, shared.mapping.address, offset + number * size, fresh_content(size)
                )
            expect_own_pin(calls, shared.pin.handle, shared.buffer.address, mapped=(1,))

    race(*programs)


@pytest.mark.parametrize("connections", ["kept", "reopened"])
@searches(2)
def test_each_thread_has_a_connection(gpu: Device, gdr_library: Library, race: Race, connections: str) -> None:
    """Threads that each use a connection of their own, and open and close it, share nothing that they could mix up."""
    programs = []
    for number, (address, content) in enumerate(own_pages(gpu)):
        calls = LibraryCalls(gdr_library, gdr_library.open("gdrdrv").handle)
        programs.append(calls.program)
        with calls.program.window():
            if connections == "reopened":
                calls.open()
            use_a_pin(calls, address, content, v2=number == 1 and gdr_library.has("gdr_pin_buffer_v2"))
            if connections == "reopened":
                calls.pin(address, GPU_PAGE)  # for the close to release
                calls.close()

    race(*programs)


def keep_using(session: GpuSession, pin: Pin, content: bytes, connections: str) -> tuple[int, float, float]:
    """One slice of one process. Returns its rounds, its start and its end."""
    calls = LibraryCalls(session.gdr.library, pin.connection.handle)
    if connections == "kept":
        use_a_mapping(calls, pin.handle, pin.address, content)
    else:
        calls.open()
        use_a_pin(calls, pin.address, content, v2=False)
        calls.close()
    loop, start = Loop(session, calls.program), time.monotonic()
    loop.run(seconds=SLICE)
    return loop.rounds, start, time.monotonic()


@pytest.mark.parametrize("connections", ["kept", "reopened"])
@requires(PEER)
@searches(2)
def test_processes_map_at_once(
    _gpu_session: GpuSession, gdr_peer: Peer, _search: Search, _record: Callable[[str], None], connections: str
) -> None:
    """Two processes that map at the same time each get their own memory. Linux lets only one thread of each do so."""
    sides, rounds, together = [], 0, 0.0
    for session, size in (_gpu_session, 2 * GPU_PAGE), (gdr_peer._gpu_session, 3 * GPU_PAGE):
        buffer = session.gpu.allocate(size)
        sides.append((session, session.gdr.pin(buffer), filled(buffer), connections))

    with ThreadPoolExecutor(1) as pool:
        for _ in _search.rounds():
            theirs = pool.submit(lambda: gdr_peer.call(keep_using, *sides[1]))
            try:
                (count, start, end), (their_count, their_start, their_end) = keep_using(*sides[0]), theirs.result()
            except Defect as defect:
                raise Defect(defect.code, f"with two processes at once, {defect.evidence}") from None
            rounds += count + their_count
            together += max(0, min(end, their_end) - max(start, their_start))

    if not together:
        pytest.skip(f"needs two CPUs at once: none of {rounds} rounds overlapped")
    _record(f"{rounds:,} rounds in two processes, which ran side by side for {together:.1f} s")


@pytest.mark.parametrize("against", ["info", "callback_flag", "map", "unmap", "unpin"])
def test_an_unpin_races_with_a_use_of_its_pin(
    gpu: Device, gdr_library: Library, _gpu_session: GpuSession, race: Race, against: str
) -> None:
    """A request that meets the unpin of its handle is served whole or gets EINVAL, and only one unpin succeeds."""
    file, address = _gpu_session.open_driver(), gpu.allocate(SPAN).address
    owner, other = DriverCalls(file), DriverCalls(file)
    handle = owner.pin(address, SPAN)[1]
    mapping = owner.map(handle, SPAN)[1] if against == "unmap" else 0
    with owner.program.racing():
        unpinned = owner.unpin(handle, MAY_BE_GONE if against == "unpin" else (0,))
    with other.program.racing():
        if against == "info":
            status, va, _ = other.info(handle, MAY_BE_GONE)
        elif against == "callback_flag":
            status, flag = other.callback_flag(handle, MAY_BE_GONE)
        elif against == "map":
            status, mapping = other.map(handle, SPAN, MAY_BE_GONE)
        elif against == "unpin":
            status = other.unpin(handle, MAY_BE_GONE)
        else:
            other.unmap(handle, mapping, SPAN)
    if against == "unpin":
        both = other.program.set(other.program.cell(), status, plus=unpinned)
        other.program.expect(
            both, (errno.EINVAL,), CaseCode.HANDLES_COLLIDE, "two unpins of one pin gave the same status"
        )
    elif against != "unmap":
        with other.program.only_if(status, 0):
            if against == "info":
                other.program.expect(va, (address,), CaseCode.WRONG_PIN_INFO, "the info of a pin had another address")
            elif against == "callback_flag":
                other.program.expect(flag, (0,), CaseCode.WRONG_PIN_INFO, "the callback flag was set with no free")
            else:
                other.unmap(handle, mapping, SPAN)

    race(owner.program, other.program)


def drop_what_a_refused_map_left(program: Program, status: Cell, mapping: Cell) -> None:
    """Before 2.5, a gdr_map that a free overtakes gives EAGAIN, and leaves its revoked range in the address space."""
    with program.only_if(status, errno.EAGAIN):
        length = program.set(program.cell(), SPAN)
        with program.only_if(mapping, 0):  # it was refused before it had a range
            program.set(length, 0)
        program.call("munmap", libc_address("munmap"), mapping, length, returns=LIBC, may_give=None)
    program.set(mapping, 0)


@pytest.mark.parametrize(
    "against",
    [
        "pin",
        "query",
        "map",
        "unmap",
        *(pytest.param(n, marks=requires(FREE_AGAINST_UNPIN)) for n in ("unpin", "close")),
    ],
)
@searches(2)
def test_a_free_races_with_a_use_of_its_memory(
    gpu: Device, gdr: Connection, gdr_target: Target, race: Race, scratch_fd: int, against: str
) -> None:
    """Whichever comes first, each call is served or refused, and afterwards the pin is as its mapping mode says."""
    freeing, calls, revokes = Program(), LibraryCalls(gdr.library, gdr.handle), TRADITIONAL_MAPPINGS.holds(gdr_target)
    program, ok = calls.program, calls.program.cell()
    address = allocate(program, gpu, GPU_BLOCK)
    if against == "close":
        calls.open()
    pinned, handle = (ok, ok) if against == "pin" else calls.pin(address, SPAN)
    is_mapped, mapping = calls.map(handle, SPAN) if against in ("query", "unmap") else (ok, ok)
    with freeing.racing():
        free(freeing, gpu, address)
    with program.racing():
        if against == "pin":
            pinned, handle = calls.pin(address, SPAN, may_give=None)  # the GPU driver picks the errno
        elif against == "query":
            program.expect(
                calls.info(handle)[1], (address,), CaseCode.WRONG_PIN_INFO, "a pin's info had another address"
            )
            calls.callback_flag(handle)
        elif against == "map":
            is_mapped, mapping = calls.map(handle, SPAN, (0, errno.EINVAL, errno.EAGAIN) if revokes else (0,))
        elif against == "unmap":
            calls.unmap(handle, mapping, SPAN)
        else:
            calls.close() if against == "close" else calls.unpin(handle)
    if against not in ("unpin", "close"):
        with program.only_if(pinned, 0):
            expect_own_pin(
                calls, handle, address, mapped=(int(against in ("query", "map") and not revokes),), freed=revokes
            )
            if against in ("query", "map"):
                with program.only_if(is_mapped, 0):
                    if revokes:
                        expect_revoked(program, mapping, scratch_fd, f"after a free that met a {against}")
                    calls.unmap(handle, mapping, SPAN)
            if against == "map" and not gdr_target.library_at_least("2.5"):
                drop_what_a_refused_map_left(program, is_mapped, mapping)
            calls.unpin(handle)

    race(program, freeing)


def exit_during_a_free(theirs: GpuSession, delay: int) -> None:
    """In the peer, which ends here."""
    freeing, calls = Program(), LibraryCalls(theirs.gdr.library, theirs.gdr.handle)
    exiting = calls.program
    address = allocate(exiting, theirs.gpu, GPU_BLOCK)
    calls.map(calls.pin(address, GPU_BLOCK)[1], GPU_BLOCK)
    with freeing.racing():
        free(freeing, theirs.gpu, address)
    with exiting.racing():
        for function, argument in ("usleep", delay), ("_exit", 0):
            exiting.call(function, libc_address(function), argument, returns=LIBC, may_give=None)
    Loop(theirs, exiting, freeing).run(rounds=1)


@requires(PEER, FREE_AGAINST_UNPIN)
def test_a_free_races_with_the_exit(
    gpu: Device, gdr: Connection, _fork_server: PeerForkServer, _search: Search, _record: Callable[[str], None]
) -> None:
    """A process that exits while a thread frees its mapped memory ends, and leaves another's mapping alone."""
    ours = mapped(gpu, gdr)

    for number in _search.rounds(least=2):
        peer = _fork_server.new_peer()
        with pytest.raises(ChildDied, match="status 0"):
            peer.call(exit_during_a_free, peer._gpu_session, number * 37 % 200)
        ours.assert_intact("after another process exited during a free")

    _record(f"{number + 1} processes exited, each after a sleep of under 200 us that began with its free")
