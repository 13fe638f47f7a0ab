"""Findings about multi-node NVLink. GDRCopy works without it, so they are errors only where it is required."""

from collections.abc import Iterator

from pytest_gdrcopy.results.codes.fabric import FabricCode
from pytest_gdrcopy.results.fabric import fabric_problems
from pytest_gdrcopy.results.facts import NodeFacts

from .clue import Clue


def is_meant_to_work(node: NodeFacts) -> bool:
    """Whether the job was given a channel, or a GPU has yet to join. Then a test of the rack is about its fabric."""
    unjoined = any(problem.code is FabricCode.FABRIC_NOT_READY for problem in fabric_problems(node))
    return unjoined or bool(node.imex and node.imex.channels)


def diagnose_fabric(node: NodeFacts, required: bool) -> Iterator[Clue]:
    could_have_one = any(gpu.fabric and "fabric-handles" in gpu.features for gpu in node.gpus)
    for code, evidence, gpu in fabric_problems(node):
        if code is FabricCode.NO_FABRIC and not could_have_one:
            continue
        if required or code.spec.severity != "error":
            yield Clue(code, evidence, gpu)
        else:  # No channel exists by default, and a pod has one only if it has asked.
            never_set_up = code is FabricCode.IMEX_NO_CHANNEL and node.imex and not node.imex.channel_errors
            yield Clue(code, evidence, gpu, severity="info" if never_set_up else "warning")
