"""How fast the CPU reaches a GPU without libgdrapi, and if it is slow, why."""

import time
from concurrent.futures import ThreadPoolExecutor

from pytest_gdrcopy.base.units import GPU_PAGE, MIB, format_size, mib_per_second
from pytest_gdrcopy.cuda import Buffer
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.node.probe.pcie import read_pcie_path
from pytest_gdrcopy.node.probe.reader import Reader
from pytest_gdrcopy.results import pcie
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.facts import PcieLink
from pytest_gdrcopy.results.figures import READ, WRITE

from .controls import Controls
from .passes import Stopwatch
from .shapes import Shape

# MiB/s. The slowest published figure is 8,680. Without write-combining each store waits, and a loop stays far below.
WRITE_FLOOR = 1024
_FIRST_LOOK, _SECOND_LOOK, _RETRAINING_SECONDS = 0.002, 0.015, 0.3


def best_rates(controls: Controls, call: str, mapping: Mapping, offsets: list[int], seconds: float) -> dict[int, float]:
    """A plain loop's MiB/s for each GPU page, by its fastest copy: noise can slow many, but hardly every one."""
    stopwatch, pages = Stopwatch(controls.processor, call, mapping, GPU_PAGE), [Shape(GPU_PAGE, at) for at in offsets]
    times = stopwatch.time([controls.plain(call)], pages, controls.budget(seconds), passes=2)
    return {at: mib_per_second(GPU_PAGE, min(own)) for at, (own,) in zip(offsets, times, strict=True)}


def write_rates(controls: Controls, mapping: Mapping) -> list[float]:
    """Of every page, as a mapping can be uncached in part."""
    rates = best_rates(controls, WRITE, mapping, list(range(0, mapping.size, GPU_PAGE)), _FIRST_LOOK)
    for _ in range(3):
        if slow := [at for at, rate in rates.items() if rate < WRITE_FLOOR]:
            again = best_rates(controls, WRITE, mapping, slow, _SECOND_LOOK)
            rates |= {at: max(rate, rates[at]) for at, rate in again.items()}
    return list(rates.values())


def read_rate(controls: Controls, mapping: Mapping) -> float:
    return best_rates(controls, READ, mapping, [0], _FIRST_LOOK)[0]


def links_during_a_copy(controls: Controls, buffer: Buffer) -> list[PcieLink]:
    """A link that is below its top speed gets some time to come up, as it may just have been idle."""
    node, gpu = controls.target.node, controls.target.gpu
    data, deadline = bytearray(min(MIB, buffer.size)), time.monotonic() + controls.budget(_RETRAINING_SECONDS)
    with ThreadPoolExecutor(1) as pool:
        while True:
            buffer.write(data)
            reading = pool.submit(read_pcie_path, Reader(controls.session.host, {}), gpu)
            while not reading.done():
                buffer.write(data)
            if not pcie.slow_links(node, gpu, reading.result()) or time.monotonic() > deadline:
                return reading.result()


def why_slow(controls: Controls, mapping: Mapping, rates: list[float], path: list[PcieLink]) -> tuple[SpeedCode, str]:
    slow, gpu = [rate for rate in rates if rate < WRITE_FLOOR], controls.target.gpu
    seen = (
        f"a plain loop wrote {len(slow)} of the {len(rates)} pages of a mapping of {format_size(mapping.size)} at "
        f"{max(slow):,.0f} MiB/s at best, and the floor is {WRITE_FLOOR:,}"
    )
    if not (link := pcie.bottleneck(controls.target.node, gpu, path)):
        return SpeedCode.WRITE_COMBINING_LOST, seen
    carries = pcie.gb_per_s(link.gt_per_s, link.width) * 1e9 / MIB
    # A write of one cache line fills about two thirds of its packet.
    code = SpeedCode.LINK_LIMITS_WRITES if max(slow) > carries / 3 else SpeedCode.WRITE_COMBINING_LOST
    return code, f"{seen}; {pcie.describe(link, gpu)}, which carries {carries:,.0f}"
