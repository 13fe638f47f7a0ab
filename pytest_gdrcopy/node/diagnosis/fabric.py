"""Findings about multi-node NVLink. On a node with no fabric, none of them counts."""

from collections.abc import Iterator

from pytest_gdrcopy.node.probe.imex import CHANNELS, NODE_LIST
from pytest_gdrcopy.results.codes.fabric import FabricCode
from pytest_gdrcopy.results.facts import ImexFacts, NodeFacts
from pytest_gdrcopy.results.findings import Code, Finding, finding


def diagnose_fabric(node: NodeFacts) -> Iterator[Finding]:
    fabrics = {gpu.ordinal: gpu.fabric for gpu in node.gpus if gpu.fabric}
    for ordinal, fabric in fabrics.items():
        if fabric.state in ("not started", "in progress") or fabric.error:
            evidence = f"registration is {fabric.state}" + (f", with {fabric.error}" if fabric.error else "")
            yield finding(node.name, FabricCode.FABRIC_NOT_READY, evidence, ordinal)
        elif fabric.health in ("unhealthy", "limited"):
            yield finding(
                node.name,
                FabricCode.FABRIC_LIMITED if fabric.health == "limited" else FabricCode.FABRIC_UNHEALTHY,
                f"the health summary is {fabric.health}",
                ordinal,
            )
    if node.imex:
        cliques = {f"{f.cluster_uuid}.{f.clique}" for f in fabrics.values() if f.cluster_uuid}
        if len(cliques) > 1:
            yield finding(node.name, FabricCode.FABRIC_CLIQUES_DIFFER, ", ".join(sorted(cliques)))
        yield from (finding(node.name, *clue) for clue in _diagnose_imex(node.imex))
    elif fabrics and any("fabric-handles" in gpu.features for gpu in node.gpus):
        states = ", ".join(sorted({fabric.state for fabric in fabrics.values()}))
        yield finding(node.name, FabricCode.NO_FABRIC, f"NVML gives no cluster UUID (fabric state: {states})")


def _diagnose_imex(imex: ImexFacts) -> Iterator[tuple[Code, str]]:
    if imex.channels == []:
        yield FabricCode.IMEX_NO_CHANNEL, "; ".join(imex.channel_errors) or f"{CHANNELS} holds none"
    if imex.daemon_error:
        yield FabricCode.IMEX_STATUS_UNREADABLE, imex.daemon_error
    # Unused slots make a healthy domain DEGRADED under Kubernetes, so only this node's own entry counts.
    if imex.daemon not in (None, "READY"):
        yield FabricCode.IMEX_DAEMON_NOT_READY, f"its status is {imex.daemon}"
    listed = imex.node_list
    if listed is not None and (not listed or len(set(listed)) < len(listed)):
        yield (
            FabricCode.IMEX_NODE_LIST,
            f"{NODE_LIST} has {len(listed)} addresses, {len(set(listed))} of them distinct",
        )
