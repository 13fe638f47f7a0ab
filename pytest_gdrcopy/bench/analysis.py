"""Findings that only measurements can give."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from pytest_gdrcopy.base.units import KIB, format_size, format_time, mib_per_second
from pytest_gdrcopy.results import pcie
from pytest_gdrcopy.results.codes.links import LinkCode
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.facts import GpuFacts, NodeFacts
from pytest_gdrcopy.results.figures import CUMEMCPY_OF, PEER_PREFIX, RACK_PREFIX, READ, WRITE
from pytest_gdrcopy.results.findings import Finding, finding
from pytest_gdrcopy.results.links import class_medians, lost_nvlinks
from pytest_gdrcopy.results.measurements import Measurement

from .pairs import FACTOR
from .platform import WRITE_FLOOR

_CUMEMCPY_LEAD = 4
SLOW_LINK = 0.7  # of the median of its class
_SLOW_GPU = 0.5  # of the others' median; the far socket alone can cost a third
_STALL_FACTOR, _STALL_NS, _STALL_COST = 10, 20_000, 0.1


def analyse(node: NodeFacts, measurements: list[Measurement]) -> Iterator[Finding]:
    for facts in node.gpus:
        if facts.under_load and (links := pcie.slow_links(node, facts, facts.under_load.pcie_path)):
            yield finding(node.name, SpeedCode.PCIE_LINK_SLOW, links, facts.ordinal)
        if slower := _slower_than_its_peers(node, facts):
            yield finding(node.name, SpeedCode.SLOWER_THAN_ITS_PEERS, slower, facts.ordinal)
    idle = {gpu.ordinal for gpu in node.gpus if not gpu.other_processes}
    measurements = [m for m in measurements if not m.name.startswith(RACK_PREFIX)]
    by_gpu = defaultdict(list)
    for m in measurements:
        if m.gpu in idle and not m.far:
            by_gpu[m.gpu].append(m)
    for gpu, own in by_gpu.items():
        for code, evidence in (
            (SpeedCode.WRITE_COMBINING_LOST, _lost_write_combining(own)),
            (SpeedCode.UNSTABLE_LATENCY, _stalls(own)),
        ):
            if evidence:
                yield _unless_shared(finding(node.name, code, evidence, gpu), node)
    between_idle = [m for m in measurements if m.gpu in idle and m.peer_gpu in idle]
    yield from (_unless_shared(slow, node) for slow in _slow_links(node.name, between_idle))
    if any(m.name.startswith(PEER_PREFIX) for m in measurements):
        yield from _lost_links(node)


def _unless_shared(found: Finding, node: NodeFacts) -> Finding:
    """A slow figure fails only a GPU that is known to be idle."""
    if found.severity == "error" and any(
        gpu.other_processes is None for gpu in node.gpus if found.gpu in (None, gpu.ordinal)
    ):
        found.severity = "inconclusive"
        found.evidence += ", but a job that cannot be seen from here may be using the link"
    return found


def _lost_links(node: NodeFacts) -> Iterator[Finding]:
    """Lost NVLinks are a warning in the doctor, but an error once the links are benchmarked."""
    for gpu in node.gpus:
        if evidence := lost_nvlinks(node, gpu):
            lost = finding(node.name, LinkCode.NVLINKS_LOST, evidence, gpu.ordinal)
            lost.severity = "error"
            yield lost


def _slower_than_its_peers(node: NodeFacts, gpu: GpuFacts) -> str | None:
    peers = [each.under_load for each in node.gpus if each.under_load and each is not gpu and each.name == gpu.name]
    if not (peers and gpu.under_load and gpu.other_processes == 0):
        return None
    for verb, own, usual in (
        ("writes", gpu.under_load.write_mib_per_s, median(peer.write_mib_per_s for peer in peers)),
        ("reads", gpu.under_load.read_mib_per_s, median(peer.read_mib_per_s for peer in peers)),
    ):
        if own < _SLOW_GPU * usual:
            return f"a plain loop {verb} {own:,.0f} MiB/s at best, and {usual:,.0f} on the median other {gpu.name}"
    return None


def _lost_write_combining(measurements: list[Measurement]) -> str | None:
    """Judged by the fastest large write, so that a busy CPU cannot fail a healthy mapping.

    A write that is much slower than the plain loop is left out: the library is to blame for that one.
    """
    large = [m for m in measurements if m.size >= 64 * KIB and (m.loop_ratio or 1) < FACTOR]
    best = _best_rate(m for m in large if m.name == WRITE and m.mapping_type == "wc")
    control = _best_rate(m for m in large if m.name == CUMEMCPY_OF[WRITE])  # an emulated CPU is slow at both
    if best is None or best >= WRITE_FLOOR or (control and control < _CUMEMCPY_LEAD * best):
        return None
    return f"the fastest write of 64 KiB or more ran at {best:.0f} MiB/s; the floor is {WRITE_FLOOR}"


def _best_rate(measurements: Iterable[Measurement]) -> float | None:
    return max((mib_per_second(m.size, m.min_ns or m.median_ns) for m in measurements), default=None)


def _stalls(measurements: list[Measurement]) -> str | None:
    if spelled := [m for m in measurements if m.name in (READ, WRITE) and (m.stall_cost or 0) > _STALL_COST]:
        worst = max(spelled, key=lambda m: m.stall_cost or 0)
        spells = f"slow spells that a plain loop beside it did not have add {worst.stall_cost:.0%} or more"
        return f"{worst.name} of {format_size(worst.size)}: median {format_time(worst.median_ns)}, and {spells}"
    small = [m for m in measurements if m.name in (READ, WRITE) and m.size <= 4 * KIB]
    stalling = [m for m in small if (m.p99_ns or 0) > max(_STALL_NS, _STALL_FACTOR * m.median_ns)]
    if not stalling:
        return None
    m = max(stalling, key=lambda m: m.p99_ns or 0)
    times = f"median {format_time(m.median_ns)}, p99 {format_time(m.p99_ns or 0)}"
    return f"{m.name} of {format_size(m.size)}: {times}"


def _slow_links(node: str, measurements: list[Measurement]) -> Iterator[Finding]:
    links = [m for m in measurements if m.link not in (None, "local")]
    medians = class_medians(links)
    for m in links:
        if m.gb_per_s < SLOW_LINK * (usual := medians[m.name, m.link]):
            evidence = f"{m.name}, gpu{m.gpu} with gpu{m.peer_gpu}: {m.gb_per_s:.1f} GB/s"
            yield finding(node, SpeedCode.SLOW_LINK, f"{evidence}, and the {m.link} median is {usual:.1f}")
