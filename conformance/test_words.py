"""Words that the CPU shares with a running kernel, as consumers do with signals, counters and indices."""

from collections.abc import Callable
from functools import partial
from itertools import cycle

import pytest

from pytest_gdrcopy.base.units import GPU_PAGE, KIB, MIB
from pytest_gdrcopy.bench.controls import Controls
from pytest_gdrcopy.bench.counters import WriteBack, stray_stores
from pytest_gdrcopy.bench.passes import Stopwatch
from pytest_gdrcopy.bench.routes import Flaw, Route, fenced_calls
from pytest_gdrcopy.bench.shapes import Shape, placed, sample_shapes
from pytest_gdrcopy.bench.tally import Trial
from pytest_gdrcopy.case.markers import requires, searches
from pytest_gdrcopy.case.requirements import OWN_ENDS, OWN_ROUTINES
from pytest_gdrcopy.case.search import Search
from pytest_gdrcopy.cuda import Device
from pytest_gdrcopy.cuda.kernels import Kind
from pytest_gdrcopy.gdr import Connection, PinFlags
from pytest_gdrcopy.results.codes.visibility import VisibilityCode
from pytest_gdrcopy.results.figures import READ, WRITE
from pytest_gdrcopy.results.findings import Defect

from .kernels import ROOM, assert_no_worse, beside_a_kernel, needing_a_kernel, with_room
from .support import mapped, quick

pytestmark = [searches(0.25), with_room]
WORD_WRITES = Trial(Kind.WORD_WRITES, WRITE, "showed a kernel a torn word", Flaw.IN_HALVES, "that writes it in parts")
WORD_READS = Trial(Kind.WORD_READS, READ, "held a torn word", Flaw.IN_HALVES, "that reads it in parts")
HALF = 2 * GPU_PAGE  # of the buffer in which a kernel counts
UNDOING = "undid a kernel's store"
NEIGHBOURS = Trial(Kind.NEIGHBOURS, WRITE, f"{UNDOING} beside them", Flaw.WIDENED, "that writes back its neighbours")
ONCE = Trial(Kind.ONCE, WRITE, f"{UNDOING} by arriving again", Flaw.TWICE, "that writes twice")


def large(seed: int) -> list[Shape]:
    return placed([64 * KIB + 40], [(0, 0), (8, 1)], ROOM, seed)


def words(controls: Controls, seed: int) -> list[Shape]:
    """One word of 4 or 8 bytes, and arrays of 8-byte ones. The host's side need not be aligned."""
    alignments = [(0, 0), (8, 1)] if controls.is_quick else [(0, 0), (0, 1), (8, 0), (24, 4), (48, 8), (56, 3)]
    shapes = placed((4, 8, 16, 24, 40, 64, 256, 1000, 4 * KIB + 8, 16 * KIB), alignments, ROOM, seed) + large(seed)
    # memcpy may align its source, and so split the mapping's words.
    return [shape for shape in shapes if OWN_ROUTINES.holds(controls.target) or shape.host_offset % 8 == 0]


def ragged(_: Controls, seed: int) -> list[Shape]:
    """Copies that start or end inside an 8-byte word, as a structure's fields do."""
    sizes, alignments = (7, 9, 12, 15, 20, 30, 36, 63, 68, 100, 1001, 4100), [(0, 0), (1, 0), (4, 4), (8, 0), (60, 1)]
    whole_words = placed((8, 16, 64, 256), [(4, 0), (4, 4), (35, 0)], ROOM, seed)
    long = placed((9 * KIB, 36 * KIB), [(4, 0), (1, 0)], ROOM, seed)
    return placed(sizes, alignments, ROOM, seed) + whole_words + long


def with_neighbours(controls: Controls, seed: int) -> list[Shape]:
    sizes, alignments = (1, 2, 3, 4, 6, 8, 12, 16, 20, 32, 40, 63, 64, 100, 257, 4100), (0, 1, 4, 8, 16, 32, 62)
    shapes = (
        sample_shapes(ROOM, seed) if controls.is_quick else placed(sizes, [(at, 0) for at in alignments], ROOM, seed)
    )
    huge = [] if controls.is_quick else placed([MIB + 36], [(8, 0)], ROOM, seed)
    return [shape._replace(offset=shape.offset + 4096) for shape in shapes + large(seed) + huge]


@quick
@pytest.mark.parametrize("trial", [WORD_WRITES, WORD_READS], ids=["write", "read"])
def test_aligned_words_stay_whole(
    _controls: Controls, _search: Search, gpu: Device, gdr: Connection, trial: Trial
) -> None:
    """An aligned word that one side keeps changing is never seen half changed by the other, alone or in an array."""
    tally = beside_a_kernel(_controls, _search, gpu, gdr, trial, words, 0.006, also_busy=True)

    assert_no_worse(_controls, tally, VisibilityCode.TORN_WORDS, VisibilityCode.PLATFORM_TEARS)


@requires(OWN_ENDS)
@pytest.mark.parametrize("trial", [WORD_WRITES, WORD_READS], ids=["write", "read"])
def test_words_stay_whole_in_a_ragged_copy(
    _controls: Controls, _search: Search, gpu: Device, gdr: Connection, trial: Trial
) -> None:
    """The aligned words of 4 and 8 bytes within a copy stay whole, wherever the copy starts and ends."""
    tally = beside_a_kernel(_controls, _search, gpu, gdr, trial, ragged, 0.002)

    assert_no_worse(_controls, tally, VisibilityCode.TORN_WORDS, VisibilityCode.PLATFORM_TEARS)


@quick
def test_a_write_leaves_its_neighbours_alone(
    _controls: Controls, _search: Search, gpu: Device, gdr: Connection
) -> None:
    """While the CPU writes some bytes, a kernel that counts in the bytes on each side of them loses no step."""
    tally = beside_a_kernel(_controls, _search, gpu, gdr, NEIGHBOURS, with_neighbours, 0.006)

    assert_no_worse(_controls, tally, VisibilityCode.STRAY_WRITES, VisibilityCode.PLATFORM_TEARS)


def test_a_write_arrives_once(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """Bytes that a kernel resets as soon as it sees them written stay reset, as a signal that both sides write must."""
    tally = beside_a_kernel(_controls, _search, gpu, gdr, ONCE, with_neighbours, 0.006)

    assert_no_worse(_controls, tally, VisibilityCode.STRAY_WRITES, VisibilityCode.PLATFORM_TEARS, memcpy_may=True)


@quick
def test_copies_store_to_no_other_word(_controls: Controls, gpu: Device, gdr: Connection) -> None:
    """While a kernel counts in every word of a new mapping, writes store only to their own, and reads to none."""
    buffer, _, mapping, _ = mapped(gpu, gdr, size=2 * HALF)  # the library has made no copy through it yet
    sizes = cycle((8, 1, 24, 64, 100, 4, 1000))
    shapes = [Shape(next(sizes), at + 1024 + at // 4096 * 9) for at in range(0, HALF, 4096)]
    shapes += [Shape(size, at - size // 2) for size, at in ((16, 8192), (256, GPU_PAGE), (9000, 5 * 4096))]
    own = {at for size, offset, _ in shapes for at in range(offset - offset % 8, offset + size, 8)}
    reads = [shape._replace(offset=shape.offset + HALF) for shape in shapes] + shapes  # first where nothing is written

    def strays(routes: Callable[[str], list[Route]]) -> list[int]:
        writing, reading = (Stopwatch(_controls.processor, call, mapping, 16 * KIB) for call in (WRITE, READ))

        def copy(write_back: WriteBack) -> None:
            write_back(mapping, buffer.size - KIB)
            for write, read in zip(routes(WRITE), routes(READ), strict=True):
                writing.time([write], shapes)
                reading.time([read], reads)
            write_back(mapping, 3 * KIB)

        return stray_stores(_controls, buffer, copy, own)

    with needing_a_kernel():
        if found := strays(partial(fenced_calls, gdr.library)):
            evidence = f"{len(found)} words outside the writes lost a kernel's steps, the first at {found[0]:#x}"
            if not strays(lambda call: [_controls.plain(call)]):
                raise Defect(VisibilityCode.STRAY_WRITES, f"{evidence}, and none did with a plain loop")
            _controls.notes.findings.append(_controls.target.finding(VisibilityCode.PLATFORM_TEARS, evidence))
    _controls.notes.recorded = (
        f"{len(found)} of {buffer.size // 8 - len(own):,} other words lost a kernel's steps; "
        "two lines did by a loop that writes back what it read"
    )


def test_mapping_a_buffer_stores_nothing(_controls: Controls, gpu: Device, gdr: Connection) -> None:
    """A kernel that counts in every word of a buffer loses no step when that is pinned, mapped and released."""
    buffer = gpu.allocate(2 * GPU_PAGE)
    by_v2 = [PinFlags.DEFAULT] if gdr.library.has("gdr_pin_buffer_v2") else []

    def map_and_release(write_back: WriteBack) -> None:
        """The old calls come twice, so that each call is made between two write-backs."""
        kind = None
        for number, flags in enumerate([None, *by_v2, None]):
            with gdr.pin(buffer, flags=flags) as pin:
                write_back(pin.map(mapping_type=None if flags is None else kind), 3 * KIB + number * 4096)
                kind = pin.info().mapping_type if gdr.library.has("gdr_map_v2") else None

    with needing_a_kernel():
        if found := stray_stores(_controls, buffer, map_and_release):
            evidence = (
                f"{len(found)} words lost a kernel's steps while libgdrapi and its driver mapped or released them"
            )
            raise Defect(VisibilityCode.STRAY_WRITES, f"{evidence}, the first at {found[0]:#x}")
    _controls.notes.recorded = "no word lost a kernel's steps, but in the lines that a loop wrote back on purpose"
