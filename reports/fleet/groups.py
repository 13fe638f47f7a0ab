"""Where a fleet's nodes are alike, and where they differ and should not."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_gdrcopy.results.report import Outcome, Verdict

from .runs import NodeRun


@dataclass
class Group:
    hardware: str
    flavors: list[str]
    verdicts: dict[Verdict, int]
    nodes: list[str]


@dataclass
class Drift:
    hardware: str
    component: str
    nodes: dict[str, list[str]]  # by version, the most common first


@dataclass
class ImexMismatch:
    cluster_uuid: str
    nodes: list[str]
    difference: str


@dataclass
class FlavorMatrix:
    flavors: list[str] = field(default_factory=list)
    claims: dict[str, dict[str, dict[Outcome, int]]] = field(default_factory=dict)  # claim -> flavor -> runs


def groups(runs: Sequence[NodeRun]) -> list[Group]:
    alike: dict[tuple[str, tuple[str, ...]], list[NodeRun]] = defaultdict(list)
    for run in runs:
        alike[run.hardware, tuple(sorted(run.flavors))].append(run)
    return [
        Group(hardware, list(flavors), dict(Counter(run.verdict for run in members)), names_of(members))
        for (hardware, flavors), members in sorted(alike.items(), key=lambda item: -len(item[1]))
    ]


def drift(runs: Sequence[NodeRun]) -> list[Drift]:
    """The versions that differ among nodes with the same hardware."""
    seen: dict[tuple[str, str], dict[str, list[NodeRun]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for component, version in run.versions.items():
            seen[run.hardware, component][version].append(run)
    return [
        Drift(*key, {v: names_of(members) for v, members in sorted(by.items(), key=lambda item: -len(item[1]))})
        for key, by in seen.items()
        if len(by) > 1
    ]


def imex_mismatches(runs: Sequence[NodeRun]) -> list[ImexMismatch]:
    """Nodes whose IMEX node list is not their cluster's. Its order matters: that numbers the nodes."""
    clusters: dict[tuple[str, str], dict[tuple[str, ...], list[NodeRun]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.imex_node_list is not None:
            for uuid in run.cluster_uuids:
                clusters[run.kind, uuid][tuple(run.imex_node_list)].append(run)
    found = []
    for (_, uuid), by_list in clusters.items():
        lists = sorted(((names_of(members), listed) for listed, members in by_list.items()), key=_most_nodes)
        (usual_nodes, usual), *others = lists
        if others and len(others[0][0]) == len(usual_nodes):  # no majority, so no telling who is right
            found.append(ImexMismatch(uuid, usual_nodes, _difference(usual, others[0][1], others[0][0][0])))
        found += (ImexMismatch(uuid, nodes, _difference(own, usual, usual_nodes[0])) for nodes, own in others)
    return found


def flavor_matrix(runs: Sequence[NodeRun]) -> FlavorMatrix:
    matrix = FlavorMatrix([name for name, _ in Counter(f for run in runs for f in run.claims).most_common()])
    for run in runs:
        for flavor, outcomes in run.claims.items():
            for claim, outcome in outcomes.items():
                cell = matrix.claims.setdefault(claim, {}).setdefault(flavor, {})
                cell[outcome] = cell.get(outcome, 0) + 1
    return matrix


def names_of(runs: Sequence[NodeRun]) -> list[str]:
    return sorted({run.name for run in runs})


def _most_nodes(entry: tuple[list[str], tuple[str, ...]]) -> int:
    return -len(entry[0])


def _difference(own: Sequence[str], other: Sequence[str], other_node: str) -> str:
    changes = {"lacks": set(other) - set(own), "adds": set(own) - set(other)}
    words = [f"{verb} {', '.join(sorted(addresses))}" for verb, addresses in changes.items() if addresses]
    return f"against {other_node}'s, the list {' and '.join(words) or 'has another order, or a repeat'}"
