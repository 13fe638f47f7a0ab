"""Speed as consumers meet it: after other copies or a pause, on other threads, and with chosen flags."""

from functools import partial
from itertools import combinations

import pytest

from pytest_gdrcopy.base.units import GPU_PAGE, KIB
from pytest_gdrcopy.bench.controls import Controls
from pytest_gdrcopy.bench.cpus import on_a_new_thread
from pytest_gdrcopy.bench.fences import wrongly_fenced
from pytest_gdrcopy.bench.heat import SLOW_CODES
from pytest_gdrcopy.bench.keeping_up import against_the_loop, assert_fast_after_a_pause
from pytest_gdrcopy.bench.passes import Circumstances
from pytest_gdrcopy.bench.routes import History, calls_permitting, default_calls, fenced_calls, routine_calls
from pytest_gdrcopy.bench.shapes import Shape, placed
from pytest_gdrcopy.case.markers import requires, searches
from pytest_gdrcopy.case.requirements import WRITE_COMBINED, library
from pytest_gdrcopy.case.search import Search
from pytest_gdrcopy.cuda import Device
from pytest_gdrcopy.gdr import Connection, CopyFlags
from pytest_gdrcopy.results.figures import READ, WRITE

from .support import mapped, mapped_anew, release_others

each_direction = pytest.mark.parametrize("call", [WRITE, READ], ids=["write", "read"])
BRIEFLY = 0.001
PAUSES = 0.02, 0.1, 0.3, 1.1  # seconds. The standard level has time for the first
SHAPES = [*placed((4, 8, 32, 64, 200, KIB, 4 * KIB), [(0, 0), (8, 1)], GPU_PAGE), Shape(8 * KIB, 32 * KIB)]


@each_direction
def test_copies_keep_up_whatever_came_before(_controls: Controls, gpu: Device, gdr: Connection, call: str) -> None:
    """A copy keeps up with a plain loop in a poll or a stream, and after other copies and the release of others."""
    mapping, elsewhere = (mapped(gpu, each, size=GPU_PAGE).mapping for each in (gdr, gdr.library.open(gdr.backend)))
    before = {
        "the same copy, again and again": Circumstances(History.POLLING),
        "copies of the blocks that lead up to it": Circumstances(History.A_STREAM),
        "a copy the other way": Circumstances(History.THE_OPPOSITE),
        "a copy on another connection": Circumstances(History.ELSEWHERE, elsewhere),
    }

    for words, circumstances in before.items():
        against_the_loop(_controls, call, mapping, SHAPES, BRIEFLY, circumstances).assert_kept_up(f"after {words}")
    mapping = mapped_anew(mapping, by_its_type=False)
    release_others(gpu, gdr)
    heat = against_the_loop(_controls, call, mapping, SHAPES, BRIEFLY)
    heat.assert_kept_up("on a mapping that was made anew and outlived others")


@searches(2)
def test_a_copy_after_a_pause_is_fast_too(_controls: Controls, _search: Search, gpu: Device, gdr: Connection) -> None:
    """A copy that follows a pause, as a rare doorbell does, takes about as long as the next one."""
    mapping = mapped(gpu, gdr, size=GPU_PAGE).mapping
    copies = [(call, route) for call in (WRITE, READ) for route in default_calls(gdr.library, call)]

    for number in _search.rounds():
        lap, pause = divmod(number, len(PAUSES))
        first = (number + lap) % len(copies)  # it may end the pause for the others
        assert_fast_after_a_pause(_controls, mapping, copies[first:] + copies[:first], PAUSES[pause])


@each_direction
def test_copies_keep_up_on_any_thread(_controls: Controls, gpu: Device, gdr: Connection, call: str) -> None:
    """A new thread's copies keep up with a plain loop, also when the data is all zeros."""
    buffer, _, mapping, _ = mapped(gpu, gdr, size=GPU_PAGE)
    compare = partial(against_the_loop, _controls, call, mapping, SHAPES, BRIEFLY)

    on_a_new_thread(compare).assert_kept_up("on a new thread")
    buffer.fill(0)
    compare(Circumstances(zeros=True)).assert_kept_up("with zeros")


def subsets(names: list[str]) -> list[tuple[str, ...]]:
    return [some for count in range(len(names) + 1) for some in combinations(names, count)]


@requires(library("2.7"), WRITE_COMBINED)
@each_direction
def test_copies_keep_up_whatever_their_flags(_controls: Controls, gpu: Device, gdr: Connection, call: str) -> None:
    """Whole cache lines keep up with a plain loop with each way to fence, and each set of routines that should."""
    every = _controls.routines(WRITE)
    lesser = {best: every[: every.index(best)] for best in _controls.routines(call)}
    # Loads that are narrower than the loop's need not keep up with it.
    wide = [best for best in lesser if call == WRITE or best != "SSE4_1"]
    routes = [route for route in fenced_calls(gdr.library, call) if route.flags != CopyFlags.WRITE_FENCE]
    routes += routine_calls(gdr.library, call, wide)
    routes += calls_permitting(gdr.library, call, [[best, *lesser[best]] for best in wide if lesser[best]])
    any_set = calls_permitting(gdr.library, call, [[best, *some] for best in lesser for some in subsets(lesser[best])])
    mapping = mapped(gpu, gdr, size=GPU_PAGE).mapping
    mapping.write(mapping.read(8, flags=0), flags=CopyFlags.WRITE_FENCE)  # a choice of no routine must not stick
    shapes = placed((64, 256, KIB, 4 * KIB, 16 * KIB), [(0, 0), (0, 1)], GPU_PAGE)

    against_the_loop(_controls, call, mapping, shapes, BRIEFLY, routes=routes).assert_kept_up()
    against_the_loop(
        _controls, call, mapping, [Shape(4 * KIB)], 0, Circumstances(narrow=True), any_set
    ).assert_kept_up()


@requires(library("2.7"), WRITE_COMBINED)
def test_a_write_without_the_fence_saves_its_cost(_controls: Controls, gpu: Device, gdr: Connection) -> None:
    """A word that is written without GDR_COPY_FLAG_WRITE_FENCE does not end in a fence, so that many can share one."""
    mapping, v2 = mapped(gpu, gdr, size=GPU_PAGE).mapping, default_calls(gdr.library, WRITE)[-1]
    unfenced = v2._replace(name=f"{v2.name} without WRITE_FENCE", flags=v2.flags & ~CopyFlags.WRITE_FENCE)
    words = Shape(4), Shape(8, 64)  # after a longer write, a fence can also be cheap because the write is slow

    if evidence := wrongly_fenced(_controls, mapping, [unfenced], words, should_fence=False):
        _controls.blame(SLOW_CODES[WRITE], evidence)
