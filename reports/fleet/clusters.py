"""Multi-node NVLink clusters, whose nodes must share one clique and one IMEX node list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .document import Clique, Mismatch
from .runs import NodeRun, names_of


def cliques(runs: Sequence[NodeRun]) -> list[Clique]:
    """Those of each cluster, its largest first."""
    found = []
    for uuid, members in _clusters(runs):
        gpus: dict[int | None, set[tuple[str, object]]] = defaultdict(set)
        for run in members:
            for gpu in run.gpus:
                if gpu.cluster_uuid == uuid:
                    gpus[gpu.clique].add((run.name, gpu.uuid or gpu.ordinal))
        own = [Clique(uuid, clique, len(each), sorted({node for node, _ in each})) for clique, each in gpus.items()]
        found += sorted(own, key=lambda clique: -clique.gpus)
    return found


def clique_splits(runs: Sequence[NodeRun]) -> list[Mismatch]:
    """GPUs can share memory only within a clique. With no largest one, there is no telling which nodes are right."""
    found = []
    strays: dict[tuple[str, tuple[str, ...] | None], list[NodeRun]] = defaultdict(list)
    for run in runs:
        if run.imex_node_list and run.gpus and not any(gpu.cluster_uuid for gpu in run.gpus):
            strays[run.kind, run.imex_node_list].append(run)
    for uuid, members in _clusters(runs):
        known = [one for one in cliques(members) if one.cluster_uuid == uuid and one.clique is not None]
        for clique in known if known[1:] else []:
            other = known[1] if clique is known[0] else known[0]
            if clique.gpus <= other.gpus:
                difference = f"in clique {clique.clique}, while {other.gpus} GPUs are in clique {other.clique}"
                found.append(Mismatch(uuid, clique.nodes, difference))
        # A node that joined no cluster is known to belong to this one by its node list.
        if lost := [stray for run in members for stray in strays.pop((run.kind, run.imex_node_list), [])]:
            found.append(Mismatch(uuid, names_of(lost), "in no clique, though it has this cluster's IMEX node list"))
    return found


def imex_mismatches(runs: Sequence[NodeRun]) -> list[Mismatch]:
    """Nodes whose IMEX node list is not their cluster's. Its order matters: that numbers the nodes."""
    found = []
    for uuid, members in _clusters(runs):
        by_list: dict[tuple[str, ...], list[NodeRun]] = defaultdict(list)
        for run in members:
            if run.imex_node_list is not None:
                by_list[run.imex_node_list].append(run)
        if len(by_list) < 2:
            continue
        lists = [(names_of(each), listed) for listed, each in by_list.items()]
        (usual_nodes, usual), *others = sorted(lists, key=lambda entry: -len(entry[0]))
        if len(others[0][0]) == len(usual_nodes):  # no majority, so no telling who is right
            found.append(Mismatch(uuid, usual_nodes, _difference(usual, others[0][1], others[0][0][0])))
        found += (Mismatch(uuid, nodes, _difference(own, usual, usual_nodes[0])) for nodes, own in others)
    return found


def _clusters(runs: Sequence[NodeRun]) -> Iterator[tuple[str, list[NodeRun]]]:
    members: dict[tuple[str, str], list[NodeRun]] = defaultdict(list)
    for run in runs:
        for uuid in {gpu.cluster_uuid for gpu in run.gpus if gpu.cluster_uuid}:
            members[uuid, run.kind].append(run)
    return ((uuid, each) for (uuid, _), each in sorted(members.items()))


def _difference(own: Sequence[str], other: Sequence[str], other_node: str) -> str:
    changes = {"lacks": set(other) - set(own), "adds": set(own) - set(other)}
    words = [f"{verb} {', '.join(sorted(addresses))}" for verb, addresses in changes.items() if addresses]
    return f"against {other_node}'s, the list {' and '.join(words) or 'has another order, or a repeat'}"
