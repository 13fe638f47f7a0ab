"""GPUs that are much slower than their like in the fleet.

A time is slow when it is over the median of its peers by both 3.5 robust standard deviations (Iglewicz and
Hoaglin's modified z-score) and 20%. The second keeps a very even fleet from flagging noise.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from pytest_gdrcopy.results.report import Report

from ..environment import behaviour
from .runs import NodeRun

MIN_Z_SCORE = 3.5
MIN_SLOWDOWN = 1.2
MIN_NODES = 3
_MAD_TO_DEVIATION = 1.4826


class _Curve(NamedTuple):
    """Times are compared only where all of this is the same, and their size."""

    name: str
    conditions: tuple[object, ...]


@dataclass
class _Times:
    """Arrays, as a large fleet has over a million times."""

    nanoseconds: "array[float]" = field(default_factory=lambda: array("d"))
    owners: "array[int]" = field(default_factory=lambda: array("I"))


@dataclass
class Outlier:
    node: str
    file: str
    gpu: int | None
    peer_gpu: int | None
    name: str
    size: int  # at which it is slowest
    median_ns: float
    fleet_median_ns: float
    slowdown: float
    slow_sizes: int


class Figures:
    """Every time that the fleet measured."""

    def __init__(self) -> None:
        self._curves: dict[_Curve, dict[int, _Times]] = defaultdict(lambda: defaultdict(_Times))
        self._owners: list[tuple[NodeRun, int | None, int | None]] = []

    def add(self, run: NodeRun, part: Report) -> None:
        node = part.node
        models: dict[int | None, str] = {gpu.ordinal: gpu.name for gpu in node.gpus}
        # Not the versions: a node that an old driver slows down should stand out.
        behaviours: dict[str | None, str] = {flavor.name: behaviour(flavor) for flavor in node.flavors}
        owners: dict[tuple[int | None, int | None], int] = {}
        for row in part.measurements:
            gpus = row.gpu, row.peer_gpu
            if gpus not in owners:
                owners[gpus] = len(self._owners)
                self._owners.append((run, *gpus))
            conditions = (
                *(run.kind, node.cpu, models.get(row.gpu), behaviours.get(row.flavor)),
                *(row.allocator, row.mapping_type, row.offset, row.placement, row.link),
                row.statistic,
            )
            times = self._curves[_Curve(row.name, conditions)][row.size]
            times.nanoseconds.append(row.median_ns)
            times.owners.append(owners[gpus])

    def outliers(self) -> tuple[list[Outlier], set[NodeRun]]:
        """The slow ones, slowest first, and the runs that had enough peers to be compared at all."""
        found: list[Outlier] = []
        compared: set[NodeRun] = set()
        for curve, by_size in self._curves.items():
            found += self._slow_on(curve.name, by_size, compared)
        return sorted(found, key=lambda outlier: -outlier.slowdown), compared

    def _slow_on(self, name: str, by_size: dict[int, _Times], compared: set[NodeRun]) -> Iterator[Outlier]:
        slow: dict[int, list[tuple[float, int, float, float]]] = defaultdict(list)
        sizes_compared: Counter[int] = Counter()
        for size, times in by_size.items():
            pairs = zip(times.owners, times.nanoseconds, strict=True)
            samples = [(owner, ns) for owner, ns in pairs if not self._owners[owner][0].superseded]
            runs = {self._owners[owner][0] for owner, _ in samples}
            if len({run.name for run in runs}) < MIN_NODES:
                continue
            compared |= runs
            sizes_compared.update(owner for owner, _ in samples)
            middle = median(ns for _, ns in samples)
            deviation = _MAD_TO_DEVIATION * median(abs(ns - middle) for _, ns in samples)
            limit = max(middle + MIN_Z_SCORE * deviation, middle * MIN_SLOWDOWN)
            for owner, ns in samples:
                if ns > limit:
                    slow[owner].append((ns / middle, size, ns, middle))
        for owner, points in slow.items():
            # One slow point on a whole curve is a hiccup. A large fleet has hundreds of those.
            if len(points) >= min(2, sizes_compared[owner]):
                run, gpu, peer = self._owners[owner]
                slowdown, size, ns, middle = max(points)
                yield Outlier(run.name, run.file, gpu, peer, name, size, ns, middle, slowdown, len(points))
