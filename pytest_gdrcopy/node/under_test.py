"""A node under test, real or simulated: its facts, its findings, and the way to reach it."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from pytest_gdrcopy.host import Host
from pytest_gdrcopy.isolation.process import ChildDied, run_forked
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.facts import NodeFacts
from pytest_gdrcopy.results.findings import Finding

from .consumers.scan import ConsumerScan
from .diagnosis.clue import Clue
from .diagnosis.health import diagnose_counters, diagnose_kernel
from .diagnosis.whole_node import diagnose, finding_on
from .probe.kernel import KernelMark, trouble_since
from .probe.machine import count_xids
from .probe.nvml import open_nvml
from .probe.reader import Reader
from .probe.running import RunningProbe


@dataclass
class NodeUnderTest:
    facts: NodeFacts
    make_host: Callable[[], Host]  # called once in each probe and worker
    findings: list[Finding] = field(default_factory=list)
    kernel_mark: KernelMark | None = None

    def errors_since_the_probe(self, *, counters: bool = True) -> list[Finding]:
        """What the kernel has reported, and which of the GPUs' error counters have risen."""
        clues: list[Clue] = []
        # Apart, because after an oops NVML may hang, and the kernel's report must not be lost with it.
        if mark := self.kernel_mark:
            clues += self._read_again(
                "the kernel's health", lambda reader: diagnose_kernel(trouble_since(mark, reader))
            )
        if counters and any(gpu.error_counts for gpu in self.facts.gpus):
            clues += self._read_again("error counters", self._risen_counters)
        return [finding_on(self.facts, clue) for clue in clues]

    def _read_again(self, subject: str, read: Callable[[Reader], Iterable[Clue]]) -> list[Clue]:
        try:
            return run_forked(lambda: list(read(Reader(self.make_host(), {}))), timeout=30)
        except (ChildDied, OSError) as error:
            self.facts.unread[f"{subject} after the run"] = str(error)
            return []

    def _risen_counters(self, reader: Reader) -> Iterator[Clue]:
        gpus = copy.deepcopy(self.facts.gpus)
        with open_nvml(reader) as nvml:
            if nvml:
                nvml.count(gpus)
        count_xids(reader, gpus)
        for before, after in zip(self.facts.gpus, gpus, strict=True):
            yield from diagnose_counters(before, after)


class Examination:
    """Fills in a node's facts and findings. It runs in other processes, from its making until `finish`."""

    def __init__(self, node: NodeUnderTest, settings: Settings) -> None:
        self._node, self._settings = node, settings
        with ExitStack() as running:
            self._scan = running.enter_context(ConsumerScan(settings, node.facts.simulated))
            self._probe = RunningProbe(node.make_host, settings, node.facts)
            running.callback(self._probe.kill)
            self._running = running.pop_all()

    def outline(self) -> None:
        """Wait for the facts that test IDs are made of."""
        self._node.facts = self._probe.outline()
        self._node.kernel_mark = self._probe.kernel_mark

    def probe_has_ended(self) -> bool:
        return self._probe.has_ended()

    def finish(self, *, in_a_hurry: bool = False) -> None:
        """After `outline`."""
        with self._running:
            self._node.facts = self._probe.finish()
            self._scan.finish(self._node.facts, in_a_hurry)
        self._node.findings = diagnose(self._node.facts, self._settings)

    def close(self) -> None:
        self._running.close()


def examine(node: NodeUnderTest, settings: Settings) -> None:
    with closing(Examination(node, settings)) as examination:
        examination.outline()
        examination.finish()
