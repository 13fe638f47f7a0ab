"""The N x N matrices of bandwidth between a node's GPUs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_gdrcopy.results.figures import PEER_PREFIX
from pytest_gdrcopy.results.links import class_medians
from pytest_gdrcopy.results.measurements import Measurement

# The least share of its class's median that a pair needs for each shade but the last.
_SHADES = (0.95, 0.85, 0.7, 0.5)


@dataclass
class Cell:
    gb_per_s: float
    link: str
    share: float  # of the median of its class of link

    @property
    def shade(self) -> int:
        return sum(self.share < least for least in _SHADES)


@dataclass
class HeatMap:
    name: str
    size: int
    gpus: list[int]
    cells: dict[tuple[int, int], Cell]  # by GPU and peer
    medians: dict[str, float]  # by class of link


def heat_maps(measurements: Iterable[Measurement]) -> list[HeatMap]:
    """Shaded within each class of link: on one scale, the diagonal would wash out a slow pair."""
    groups: dict[tuple[str, int], dict[tuple[int, int], Measurement]] = defaultdict(dict)
    for row in measurements:
        gpu, peer = row.gpu, row.peer_gpu
        if row.name.startswith(PEER_PREFIX) and row.size and gpu is not None and peer is not None:
            pairs = groups[row.name, row.size]
            pairs[gpu, peer] = max(row, pairs.get((gpu, peer), row), key=lambda one: one.median_ns)
    return [_heat_map(name, size, pairs) for (name, size), pairs in groups.items()]


def _heat_map(name: str, size: int, pairs: dict[tuple[int, int], Measurement]) -> HeatMap:
    medians = {link or "unknown": rate for (_, link), rate in class_medians(pairs.values()).items()}
    cells = {
        pair: Cell(row.gb_per_s, row.link or "unknown", row.gb_per_s / medians[row.link or "unknown"])
        for pair, row in pairs.items()
    }
    return HeatMap(name, size, sorted({gpu for pair in pairs for gpu in pair}), cells, medians)
