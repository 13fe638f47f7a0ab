"""What the cases that run a kernel share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from random import Random

import pytest

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE
from pytest_gdrcopy.bench.controls import Controls
from pytest_gdrcopy.bench.litmus import Litmus, Round
from pytest_gdrcopy.bench.litmus_kernel import Flag, NeverSeen
from pytest_gdrcopy.bench.pingpong import NoAnswer
from pytest_gdrcopy.bench.shapes import Shape
from pytest_gdrcopy.bench.tally import Tally, Trial
from pytest_gdrcopy.case.markers import requires
from pytest_gdrcopy.case.requirements import OWN_ROUTINES, room
from pytest_gdrcopy.case.search import Search
from pytest_gdrcopy.cuda import Buffer, Device
from pytest_gdrcopy.cuda.kernels import KernelUnavailable
from pytest_gdrcopy.gdr import Connection, Mapping
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.findings import Code, Defect

from .support import mapped, mapped_anew, mapped_long, release_others

Record = Callable[[str], None]
ROOM = GPU_BLOCK + GPU_PAGE  # for the shapes. The flags, and the neighbours of the last shapes, come after it
with_room = requires(room(2 * GPU_BLOCK))
_SAMPLE_SHARE, _LARGEST_SAMPLE = 1 / 3, 100


def mapped_page(gpu: Device, gdr: Connection) -> tuple[Buffer, Mapping]:
    """A page of zeros, whose mapping is known to work: through a dead one, a kernel would wait out its lifetime."""
    page = mapped(gpu, gdr, size=GPU_PAGE)
    page.buffer.fill(0)
    return page.buffer, page.mapping


@contextmanager
def needing_a_kernel() -> Iterator[None]:
    """A case must first rule out that GDRCopy is why the kernel did not answer."""
    try:
        yield
    except KernelUnavailable as error:
        pytest.skip(f"needs a kernel, and {error}")
    except NoAnswer as error:
        pytest.skip(f"needs a GPU that has time for our kernel, and {error}")


def beside_a_kernel(
    controls: Controls,
    search: Search,
    gpu: Device,
    gdr: Connection,
    trial: Trial,
    shapes: Callable[[Controls, int], Sequence[Shape]],
    seconds: float,
    *,
    flags: Callable[[Mapping], Sequence[Flag | None]] = lambda mapping: [None],
    also_busy: bool = False,
) -> Tally:
    """Run the trial in rounds that differ, perhaps also on a GPU that we keep busy. `shapes` takes a seed for each."""
    (_, mapping), tally = mapped_long(gpu, gdr, ROOM + GPU_PAGE), Tally(trial)
    with needing_a_kernel():
        litmus = Litmus(controls, tally)
        try:
            for number in search.rounds(least=1 if controls.is_quick or trial.in_one_copy or trial.in_a_ring else 2):
                round_ = Round(busy=also_busy and number % 2 == 1, unusual=number % 4 in (1, 2))
                seed = controls.target.settings.seed + number
                share = _SAMPLE_SHARE if round_.is_a_sample else 1
                own = shapes(controls, seed)
                own = Random(seed).sample(own, min(_LARGEST_SAMPLE, round(share * len(own)))) if share < 1 else own
                if number:
                    mapping = mapped_anew(mapping, by_its_type=round_.unusual)
                if round_.unusual:
                    release_others(gpu, gdr)
                litmus.run(mapping, own, share * seconds, flags(mapping), round_)
                if tally.worse:
                    break
        except NeverSeen as error:
            controls.blame(SpeedCode.LATE_WRITES, str(error))
    return tally


def flags_in(mapping: Mapping, other: Mapping, sizes: tuple[int, ...]) -> list[Flag | None]:
    return [Flag(*place, size) for size in sizes for place in ((mapping, ROOM + 4096), (other, 0))]


def assert_no_worse(controls: Controls, tally: Tally, code: Code, platform: Code, *, memcpy_may: bool = False) -> None:
    """Fail with `code` if the library did worse than the loop. Warn with `platform` if the loop may have gone wrong.

    It is also only a warning where healthy releases use memcpy, if memcpy may do that.
    """
    __tracebackhide__ = True
    excused = memcpy_may and not OWN_ROUTINES.holds(controls.target)
    if (tally.plain.total and not tally.trial.in_one_copy) or tally.unexplained or (tally.worse and excused):
        controls.notes.findings.append(controls.target.finding(platform, str(tally)))
    if tally.worse and not excused:
        raise Defect(code, tally.worse)
    if not all(count.copies for count in tally.library.values()):
        pytest.skip(f"needs a GPU that has time for our kernel: {tally}")
    controls.notes.recorded = str(tally)
