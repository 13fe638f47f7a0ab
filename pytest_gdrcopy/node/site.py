"""A node under test, real or simulated: its facts, its findings, and the way to reach it."""

import copy
import socket
from collections.abc import Callable
from dataclasses import dataclass, field

from ..document import Finding
from ..host import Host
from ..isolation.process import Channel, Child, ChildDied, run_forked
from ..settings import Settings
from .codes import finding
from .diagnosis import diagnose
from .facts import GpuFacts, NodeFacts, Problem
from .machine import count_xids
from .nvml import open_nvml
from .reader import Reader
from .survey import Survey


@dataclass
class Site:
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
                    code = "uncorrected-ecc" if name == "ecc-uncorrected" else "hardware-errors"
                    found.append(finding(self.facts.name, code, f"{name} rose by {more}", before.ordinal))
        return found

    def _recount(self) -> list[GpuFacts]:
        gpus, reader = copy.deepcopy(self.facts.gpus), Reader(self.make_host(), {})
        with open_nvml(reader) as nvml:
            if nvml:
                nvml.count(gpus)
        count_xids(reader, gpus)
        return gpus


def unexamined_sites(settings: Settings) -> list[Site]:
    if not settings.simulate:
        return [Site(NodeFacts(socket.gethostname()), Host)]
    from ..sim.host import simulate

    return [
        Site(NodeFacts(f"sim-{flavor}", simulated=True), simulate(flavor, settings.faults))
        for flavor in settings.simulate
    ]


def examine(site: Site, settings: Settings, meanwhile: Callable[[], None] = lambda: None) -> None:
    """`meanwhile` runs while the probe waits for CUDA."""
    site.facts = _probe(site, settings, meanwhile)
    if site.facts.simulated:
        for flavor in site.facts.flavors:
            suffix = f".{flavor.backend}" if len(site.facts.flavors) > 1 else ""
            flavor.name = site.facts.name.removeprefix("sim-") + suffix
    site.findings = diagnose(site.facts, settings)


def _probe(site: Site, settings: Settings, meanwhile: Callable[[], None]) -> NodeFacts:
    def survey(channel: Channel) -> None:
        Survey(site.make_host(), settings, site.facts, lambda *progress: channel.send(progress)).run()
        channel.send((site.facts, None, 0))

    facts, limit = site.facts, 60.0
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
