"""Whether libgdrapi's copies keep up with a plain loop on the same mapping: at every shape, and all the time."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

from pytest_gdrcopy.base.units import GPU_PAGE, format_time
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.native import _plain
from pytest_gdrcopy.results.figures import READ, WRITE

from .controls import Controls
from .cpus import move_to, usable_cpus
from .heat import PASSES, SLOW_CODES, Allowance, Heat
from .pairs import FACTOR
from .passes import USUAL, Circumstances, Stopwatch
from .routes import Route, default_calls
from .shapes import Shape, placed
from .timing import FROM_CACHE_NS

SMALL_COPIES_SECONDS = 0.02  # with fewer passes over the shapes, reads that are slow at times go unseen
_MANY_READS_SECONDS = 0.012
_CACHED_ALLOWANCE_NS = 1000, 0.25  # for a call and a byte: the library may bypass a cache that serves the loop
_BATCH, _HEATS = 16, 3
FIRST_COPY_ATTEMPTS = 8
_FIRST_COPY_NS = 20_000  # for code and page tables that have left the caches


def against_the_loop(
    controls: Controls,
    call: str,
    mapping: Mapping,
    shapes: Sequence[Shape],
    seconds: float,
    circumstances: Circumstances = USUAL,
    routes: Sequence[Route] = (),
) -> Heat:
    """The first heat in which the library keeps up, or the last of a few on other CPUs and with other host memory.

    A healthy library's reads can be slow for a spell that the loop, with its other instructions, does not feel.
    """
    loop = controls.plain(call)
    loop = loop._replace(flags=loop.flags | _plain.NARROW * circumstances.narrow)
    routes = [loop, *(routes or default_calls(mapping.pin.connection.library, call))]
    allowance, cpus = _allowance(controls, mapping, circumstances.batch), usable_cpus()
    passes = PASSES
    for number in range(_HEATS):
        if number:
            move_to(cpus[number * len(cpus) // _HEATS])
        stopwatch = Stopwatch(controls.processor, call, mapping, max(shapes).size, circumstances)
        heat = Heat(controls, stopwatch, routes, allowance)
        heat.run(shapes, seconds, passes)
        if not heat.slowness:
            break
        passes = heat.passes_to_confirm()
    return heat


@contextmanager
def long_reads_meanwhile(controls: Controls, mapping: Mapping, shapes: Sequence[Shape]) -> Iterator["Future[Heat]"]:
    """They mostly wait for the GPU, and leave the link free, so another thread can time them beside short ones."""
    with ThreadPoolExecutor(1) as pool:
        heat = pool.submit(against_the_loop, controls, READ, mapping, shapes, 0)
        if controls.processor.clock or len(usable_cpus()) < 2:
            heat.result()
        yield heat


def _allowance(controls: Controls, mapping: Mapping, batch: int) -> Allowance:
    """A small write costs too little for a ratio to mean anything, so it may take half a read more than the loop.

    In a batch, whose time is steadier, each may take a fifth: the whole of a healthy write costs less.
    """
    ((reads,),) = Stopwatch(controls.processor, READ, mapping, 8).time([controls.plain(READ)], [Shape(8)], 0, 15)
    if min(reads) > FROM_CACHE_NS:
        return Allowance(median(reads) * max(1 / 2, batch / 5))
    return Allowance(batch * _CACHED_ALLOWANCE_NS[0], batch * _CACHED_ALLOWANCE_NS[1])


def slow_once_in_thousands(controls: Controls, mapping: Mapping) -> str | None:
    """Reads of all shapes take too long for a rare stall to show. Each of these takes one trip to the GPU."""
    shapes = placed((1, 2, 4, 8, 16, 32, 64), [(0, host_offset) for host_offset in range(16)], GPU_PAGE)
    return against_the_loop(controls, READ, mapping, shapes, _MANY_READS_SECONDS).slowness


def slow_back_to_back(controls: Controls, mapping: Mapping) -> str | None:
    shapes = [Shape(size, offset) for size in (4, 8, 16, 64, 200) for offset in (0, 264)]
    evidence = against_the_loop(controls, WRITE, mapping, shapes, 0.001, Circumstances(batch=_BATCH)).slowness
    return evidence and f"timed {_BATCH} at a time, {evidence}"


def slow_first_copy(controls: Controls, route: Route, call: str, mapping: Mapping) -> str | None:
    """Time the library's next two copies. The loop goes first, and takes any page fault or wakes the link."""
    stopwatch, shape = Stopwatch(controls.processor, call, mapping, 256), Shape(256)
    ((loop, ours),) = stopwatch.time([controls.plain(call), route], [shape], passes=2)
    if ours[0] <= FACTOR * max(loop[1], ours[1]) + _FIRST_COPY_NS:
        return None
    return (
        f"the first {route.name} of {shape.size} B took {format_time(ours[0])}, and the second {format_time(ours[1])}"
    )


def assert_fast_after_a_pause(
    controls: Controls, mapping: Mapping, copies: Sequence[tuple[str, Route]], seconds: float
) -> None:
    """These calls and routes share each pause. Only those that have been slow after every one are tried again."""
    __tracebackhide__ = True
    for call, route in copies:  # a pause starts with a copy
        slow_first_copy(controls, route, call, mapping)
    for _ in range(FIRST_COPY_ATTEMPTS):
        time.sleep(seconds)
        evidence = {(call, route): slow_first_copy(controls, route, call, mapping) for call, route in copies}
        if not (copies := [each for each in copies if evidence[each]]):
            return
    when = f"after each of {FIRST_COPY_ATTEMPTS} pauses of {format_time(seconds * 1e9)}"
    controls.blame(SLOW_CODES[copies[0][0]], f"{evidence[copies[0]]}; it was slow {when}")
