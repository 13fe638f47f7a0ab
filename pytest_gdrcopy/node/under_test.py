"""A node under test, real or simulated: its facts, its findings, and the way to reach it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_gdrcopy.host import Host
from pytest_gdrcopy.isolation.process import Channel, Child, ChildDied, run_forked
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.facts import GpuFacts, NodeFacts, Problem
from pytest_gdrcopy.results.findings import Finding, finding

from .diagnosis.whole_node import diagnose
from .probe.machine import count_xids
from .probe.nvml import open_nvml
from .probe.reader import Reader
from .probe.steps import NodeProbe


@dataclass
class NodeUnderTest:
    facts: NodeFacts
    make_host: Callable[[], Host]  # called once in each probe and worker
    findings: list[Finding] = field(default_factory=list)

    def errors_since_the_probe(self) -> list[Finding]:
        if not any(gpu.error_counts for gpu in self.facts.gpus):
            return []
        try:
            later = run_forked(self._recount, timeout=30)
        except ChildDied as death:
            self.facts.unread["error counters after the run"] = str(death)
            return []
        found = []
        for before, after in zip(self.facts.gpus, later, strict=True):
            for name, count in before.error_counts.items():
                if (more := after.error_counts[name] - count) > 0:
                    code = GpuCode.UNCORRECTED_ECC if name == "ecc-uncorrected" else GpuCode.HARDWARE_ERRORS
                    found.append(finding(self.facts.name, code, f"{name} rose by {more}", before.ordinal))
        return found

    def _recount(self) -> list[GpuFacts]:
        gpus, reader = copy.deepcopy(self.facts.gpus), Reader(self.make_host(), {})
        with open_nvml(reader) as nvml:
            if nvml:
                nvml.count(gpus)
        count_xids(reader, gpus)
        return gpus


def examine(node: NodeUnderTest, settings: Settings, meanwhile: Callable[[], None] = lambda: None) -> None:
    """`meanwhile` runs while the probe waits for CUDA."""
    node.facts = _probe(node, settings, meanwhile)
    if node.facts.simulated:
        for flavor in node.facts.flavors:
            suffix = f".{flavor.backend}" if len(node.facts.flavors) > 1 else ""
            flavor.name = f"{node.facts.simulation}{suffix}"
    node.findings = diagnose(node.facts, settings)


def _probe(node: NodeUnderTest, settings: Settings, meanwhile: Callable[[], None]) -> NodeFacts:
    def survey(channel: Channel) -> None:
        NodeProbe(node.make_host(), settings, node.facts, lambda *progress: channel.send(progress)).run()
        channel.send((node.facts, None, 0))

    facts, limit = node.facts, 60.0
    step: Problem | None = Problem("start", "")
    with Child(survey, own_group=True) as child:
        meanwhile()
        while step:
            try:
                facts, step, limit = child.receive(limit)
            except ChildDied as death:
                stuck = "" if child.kill() else ", and cannot be killed"
                step.message = f"the probe {death}{stuck} at the step '{step.step}'"
                in_gdrcopy = step.step in ("library", "open", "mapping", "close") and not stuck
                step.step = step.step if in_gdrcopy else "probe"
                facts.problems.append(step)
                break
    return facts
