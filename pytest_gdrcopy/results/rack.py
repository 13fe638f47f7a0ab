"""The measurements of a rack: their names, a GPU's place, and the rate against which a pair is judged."""

from collections.abc import Iterable
from typing import NamedTuple

from .figures import RACK_PREFIX
from .links import class_medians
from .measurements import Measurement

KINDS = "write", "read", "write_both_ways", "read_both_ways", "bisection", "all_to_one", "all_from_one"
LINK = "fabric"  # every pair goes through the switches, on one node or on two


class Gpu(NamedTuple):
    node: str
    ordinal: int

    def __str__(self) -> str:
        return f"{self.node} gpu{self.ordinal}"


class Pair(NamedTuple):
    gpu: Gpu  # does the copying
    peer: Gpu


def measurement_name(kind: str, method: str) -> str:
    return f"{RACK_PREFIX}{kind}_{method}"


def pair_of(row: Measurement) -> Pair | None:
    if row.gpu is None or row.peer_gpu is None:
        return None
    return Pair(Gpu(row.node, row.gpu), Gpu(row.peer_node or row.node, row.peer_gpu))


def usual_rate(rows: Iterable[Measurement]) -> float:
    """The median, over the GPUs, of each one's fastest pair, in GB/s. The rows are those of one matrix.

    One slow node of three slows most of the pairs, so the median of all pairs would be a slow one.
    """
    fastest = {(row.node, row.gpu): row for row in sorted(rows, key=lambda row: row.gb_per_s)}
    return max(class_medians(fastest.values()).values())
