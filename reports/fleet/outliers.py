"""GPUs that are much slower than the others of their model.

A time is slow when it is over the fleet's median by 3.5 robust standard deviations (Iglewicz and Hoaglin's modified
z-score), by 20%, and by its own noise.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from pytest_gdrcopy.results.comparison import noise_ns

from .document import Outlier
from .runs import NodeRun
from .times import Owner, Series, Times, rounded

MIN_Z_SCORE = 3.5
MIN_SLOWDOWN = 1.2
MIN_NODES = 3
_MAD_TO_DEVIATION = 1.4826


class _Point(NamedTuple):
    slowdown: float
    size: int
    nanoseconds: float
    fleet_ns: float


@dataclass
class _Curve:
    """One operation, at all its sizes."""

    name: str
    owners: set[int] = field(default_factory=set)
    with_more_sizes: set[int] = field(default_factory=set)
    slow: dict[int, list[_Point]] = field(default_factory=lambda: defaultdict(list))


def find_outliers(times: Times, counts: Callable[[NodeRun], bool]) -> tuple[list[Outlier], set[str]]:
    """The slow ones, slowest first, and the nodes that could be compared at all."""
    curves: dict[object, _Curve] = {}
    for (hardware, flavor, setting, *rest), series in times.series(counts):
        if _has_enough_nodes(series, times.owners):
            curve = curves.setdefault((hardware, flavor, setting._replace(size=0), *rest), _Curve(setting.name))
            owners = set(series.owners)
            curve.with_more_sizes |= curve.owners & owners
            curve.owners |= owners
            for owner, point in _slow_points(series):
                curve.slow[owner].append(point)
    found = [
        _outlier(times.owners[owner], curve.name, points)
        for curve in curves.values()
        for owner, points in curve.slow.items()
        # One slow point on a whole curve is a hiccup. A large fleet has hundreds of those.
        if len(points) > 1 or owner not in curve.with_more_sizes
    ]
    compared = {times.owners[owner].run.name for curve in curves.values() for owner in curve.owners}
    return sorted(found, key=lambda outlier: -outlier.slowdown), compared


def _has_enough_nodes(series: Series, owners: list[Owner]) -> bool:
    names = set()
    for owner in series.owners:
        names.add(owners[owner].run.name)
        if len(names) == MIN_NODES:
            return True
    return False


def _slow_points(series: Series) -> Iterator[tuple[int, _Point]]:
    ordered = sorted(series.nanoseconds)
    middle = median(ordered)
    if ordered[-1] <= middle * MIN_SLOWDOWN:
        return
    deviation = _MAD_TO_DEVIATION * median([abs(time - middle) for time in ordered])
    limit = max(middle + MIN_Z_SCORE * deviation, middle * MIN_SLOWDOWN)
    for index in [index for index, time in enumerate(series.nanoseconds) if time > limit]:
        time, share = series.nanoseconds[index], series.shares[index]
        if time - middle > noise_ns(series.example.name, middle, None, time, None if math.isnan(share) else share):
            yield series.owners[index], _Point(time / middle, series.example.size, time, middle)


def _outlier(owner: Owner, name: str, points: list[_Point]) -> Outlier:
    run, worst = owner.run, max(points)
    gpu = run.gpu(owner.gpu)
    time, fleet_time, slowdown = map(rounded, (worst.nanoseconds, worst.fleet_ns, worst.slowdown))
    return Outlier(
        node=run.name,
        file=run.file,
        gpu=owner.gpu,
        peer_gpu=owner.peer_gpu,
        name=name,
        size=worst.size,
        median_ns=time,
        fleet_median_ns=fleet_time,
        slowdown=slowdown,
        slow_sizes=len(points),
        pci_address=gpu.pci_address,
        serial=gpu.serial,
    )
