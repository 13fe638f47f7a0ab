"""The requirement of a working multi-node NVLink fabric, which the doctor alone never insists on."""

from collections.abc import Iterator

from pytest_gdrcopy.results.facts import FabricFacts, ImexFacts

from .evidence import Evidence, Result, decided, listed


def judge_fabric(evidence: Evidence) -> Result:
    faults = list(_faults(evidence))
    found = listed(faults, "; ") or "every GPU has joined the fabric, IMEX is READY, and a channel is usable"
    return decided("policy::fabric", not faults, found, "a working fabric")


def _faults(evidence: Evidence) -> Iterator[str]:
    node = evidence.node
    if node.imex is None:
        yield "this node has no multi-node NVLink fabric"
        return
    yield from _imex_faults(node.imex)
    if not node.gpus:
        yield "no GPU is under test"
    for gpu in node.gpus:
        if fault := _gpu_fault(gpu.fabric):
            yield f"GPU {gpu.ordinal}: {fault}"
    for finding in evidence.findings:
        stands = finding.severity != "info" and not finding.waived
        if stands and finding.code.startswith(("imex-", "fabric-")):
            yield f"finding {finding.code}"


def _imex_faults(imex: ImexFacts) -> Iterator[str]:
    if not imex.channels:
        yield ("the IMEX channels could not be read" if imex.channels is None else "no IMEX channel is usable")
    if imex.daemon is None:
        yield f"the IMEX daemon's status could not be read ({imex.daemon_error or 'no reason is known'})"
    elif imex.daemon != "READY":
        yield f"the IMEX daemon is {imex.daemon}"
    if imex.domain == "DOWN":  # DEGRADED is what a healthy domain with unused slots reports
        yield "the IMEX domain is DOWN"


def _gpu_fault(fabric: FabricFacts | None) -> str | None:
    if fabric is None:
        return "its fabric state could not be read"
    if fabric.error:
        return f"its registration failed ({fabric.error})"
    if fabric.state != "complete":
        return f"its fabric state is {fabric.state}"
    if not fabric.cluster_uuid:
        return "it belongs to no cluster"
    if fabric.health not in (None, "healthy"):  # older drivers have no summary of health
        return f"its fabric is {fabric.health}"
    return None
