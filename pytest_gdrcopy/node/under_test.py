"""A node under test, real or simulated: its facts, its findings, and the way to reach it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_gdrcopy.host import Host
from pytest_gdrcopy.isolation.process import Channel, Child, ChildDied, run_forked
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.facts import Failure, GpuFacts, NodeFacts, Problem, Step
from pytest_gdrcopy.results.findings import Finding

from .diagnosis.clue import Clue
from .diagnosis.whole_node import diagnose, finding_on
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
                    found.append(finding_on(self.facts, Clue(code, f"{name} rose by {more}", before.ordinal)))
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
    _settle_flavors(node.facts)
    node.findings = diagnose(node.facts, settings)


def _settle_flavors(node: NodeFacts) -> None:
    """The node's flavors are those of the first GPU that could be tried. A GPU keeps only ones that differ."""
    for index in range(len(node.flavors)):
        own = [gpu.flavors[index] for gpu in node.gpus]
        usual = node.flavors[index] = next((each for each in own if each.mapping_mode), [*own, node.flavors[index]][0])
        for flavor in usual, *own:
            # The mode is the driver's, so it also holds where the experiment was cut short.
            flavor.mapping_mode = flavor.mapping_mode or usual.mapping_mode
            if node.simulated:
                flavor.name = f"{node.simulation}.{flavor.backend}" if node.flavors[1:] else f"{node.simulation}"
    for gpu in node.gpus:
        if gpu.flavors == node.flavors:
            gpu.flavors = []


def _probe(node: NodeUnderTest, settings: Settings, meanwhile: Callable[[], None]) -> NodeFacts:
    def survey(channel: Channel) -> None:
        NodeProbe(node.make_host(), settings, node.facts, lambda *progress: channel.send(progress)).run()
        channel.send((node.facts, None, 0))

    facts, limit = node.facts, 60.0
    step: Problem | None = Problem(Step.START, "")
    with Child(survey, own_group=True) as child:
        meanwhile()
        while step:
            try:
                facts, step, limit = child.receive(limit)
            except ChildDied as death:
                stuck = "" if child.kill() else ", and cannot be killed"
                step.message = f"the probe {death}{stuck} at the step '{step.step}'"
                in_gdrcopy = step.step in (Step.LIBRARY, Step.OPEN, Step.MAPPING, Step.CLOSE) and not stuck
                step.step, step.failure = step.step if in_gdrcopy else Step.PROBE, Failure.DIED
                facts.problems.append(step)
                break
    return facts
