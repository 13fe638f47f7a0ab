"""Findings about multi-node NVLink. On a node with no fabric, none of them counts."""

from collections.abc import Iterator

from ..document import Finding
from .codes import finding
from .facts import ImexFacts, NodeFacts
from .imex import CHANNELS, NODE_LIST


def diagnose_fabric(node: NodeFacts) -> Iterator[Finding]:
    fabrics = {gpu.ordinal: gpu.fabric for gpu in node.gpus if gpu.fabric}
    for ordinal, fabric in fabrics.items():
        if fabric.state in ("not started", "in progress") or fabric.error:
            evidence = f"registration is {fabric.state}" + (f", with {fabric.error}" if fabric.error else "")
            yield finding(node.name, "fabric-not-ready", evidence, ordinal)
        elif fabric.health in ("unhealthy", "limited"):
            yield finding(node.name, f"fabric-{fabric.health}", f"the health summary is {fabric.health}", ordinal)
    if node.imex:
        cliques = {f"{f.cluster_uuid}.{f.clique}" for f in fabrics.values() if f.cluster_uuid}
        if len(cliques) > 1:
            yield finding(node.name, "fabric-cliques-differ", ", ".join(sorted(cliques)))
        yield from (finding(node.name, *clue) for clue in _diagnose_imex(node.imex))
    elif fabrics and any("fabric-handles" in gpu.features for gpu in node.gpus):
        states = ", ".join(sorted({fabric.state for fabric in fabrics.values()}))
        yield finding(node.name, "no-fabric", f"NVML gives no cluster UUID (fabric state: {states})")


def _diagnose_imex(imex: ImexFacts) -> Iterator[tuple[str, str]]:
    if imex.channels == []:
        yield "imex-no-channel", "; ".join(imex.channel_errors) or f"{CHANNELS} holds none"
    if imex.daemon_error:
        yield "imex-status-unreadable", imex.daemon_error
    # Unused slots make a healthy domain DEGRADED under Kubernetes, so only this node's own entry counts.
    if imex.daemon not in (None, "READY"):
        yield "imex-daemon-not-ready", f"its status is {imex.daemon}"
    listed = imex.node_list
    if listed is not None and (not listed or len(set(listed)) < len(listed)):
        yield ("imex-node-list", f"{NODE_LIST} has {len(listed)} addresses, {len(set(listed))} of them distinct")
