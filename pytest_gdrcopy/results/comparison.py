"""Which figure of a baseline stands against which figure of a run."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.units import format_size

from .facts import GpuFacts, NodeFacts
from .measurements import Setting, comparable

_UNKNOWN_GPU = GpuFacts(-1)


class Pair(NamedTuple):
    row: Measurement  # the run's
    reference_ns: float
    caveats: tuple[str, ...]


def pair_up(
    rows: list[Measurement], nodes_then: Sequence[NodeFacts], node: NodeFacts, measured: Sequence[Measurement]
) -> tuple[list[Pair], list[str]]:
    """Pair one operation's `rows` of the baseline with the run's, and describe those that the run lacks."""
    gpus_then: dict[tuple[str, int | None], GpuFacts] = {
        (then.name, gpu.ordinal): gpu for then in nodes_then for gpu in then.gpus
    }

    def gpu_of(row: Measurement) -> GpuFacts:
        return gpus_then.get((row.node, row.gpu), _UNKNOWN_GPU)

    ours = [row for row in measured if row.name == rows[0].name]
    links = {row.link for row in ours}
    flavors = {flavor.name for flavor in node.flavors}
    pairs, missing = [], []
    for gpu in node.gpus:
        own = _by_setting(row for row in ours if row.gpu == gpu.ordinal)
        # Ordinals change with CUDA_VISIBLE_DEVICES, so only a UUID shows that a GPU is the same one.
        itself = [row for row in rows if gpu.uuid and gpu_of(row).uuid == gpu.uuid]
        same_model = [row for row in rows if gpu_of(row).name == gpu.name]
        for setting, candidates in _by_setting(itself or same_model or rows).items():
            candidates = _prefer(candidates, lambda row: row.node == node.name)
            for row in own[setting]:
                if references := _references(row, candidates):
                    caveats = _caveats(references, gpu_of(references[0]).name, gpu.name)
                    pairs.append(Pair(row, statistics.median(r.median_ns for r in references), caveats))
            # Among other GPUs' figures, a class of link need only exist somewhere on this node.
            if itself or own[setting] or candidates[0].link not in _links_elsewhere(links, own):
                lacking = [old for old in candidates if not _is_repeated(old, own[setting], flavors)]
                missing += [describe(old, gpu.ordinal, with_memory=True) for old in lacking]
    return pairs, missing


def describe(row: Measurement, gpu: int | None, with_memory: bool = False) -> str:
    """The conditions of a measurement, such as `128 KiB, far socket, GPU 0`."""
    parts = [
        format_size(row.size),
        f"offset {row.offset}" if row.offset else None,
        "far socket" if row.far else None,
        row.flavor,
        *((row.allocator, row.mapping_type) if with_memory else ()),
        row.link,
        f"GPU {gpu}" + ("" if with_memory or row.peer_gpu is None else f" with GPU {row.peer_gpu}"),
    ]
    return ", ".join(filter(None, parts))


_BySetting = defaultdict[Setting, list[Measurement]]


def _by_setting(rows: Iterable[Measurement]) -> _BySetting:
    groups: _BySetting = defaultdict(list)
    for row in rows:
        groups[row.setting].append(row)
    return groups


def _links_elsewhere(links: set[str | None], own: _BySetting) -> set[str | None]:
    """The classes of link that this GPU lacks though it was measured, and that another GPU has."""
    its_own = {row.link for rows in own.values() for row in rows}
    return links - its_own if its_own else set()


def _is_repeated(old: Measurement, rows: list[Measurement], flavors: set[str]) -> bool:
    """Another backend may stand in only for one that this run did not test."""
    if old.flavor in flavors:
        rows = [row for row in rows if row.flavor == old.flavor]
    return any(comparable(old, row) for row in rows)


def _references(row: Measurement, candidates: list[Measurement]) -> list[Measurement]:
    alike = [old for old in candidates if comparable(old, row)]
    same_flavor = _prefer(alike, lambda old: old.flavor == row.flavor)
    return _prefer(same_flavor, lambda old: old.statistic == row.statistic)


def _prefer(rows: list[Measurement], better: Callable[[Measurement], bool]) -> list[Measurement]:
    return list(filter(better, rows)) or rows


def _caveats(references: list[Measurement], model_then: str | None, model_now: str) -> tuple[str, ...]:
    mean = ["the baseline's is a mean"] if references[0].statistic == "mean" else []
    model = [f"the baseline is from {model_then}"] if model_then not in (_UNKNOWN_GPU.name, model_now) else []
    return (*mean, *model)
