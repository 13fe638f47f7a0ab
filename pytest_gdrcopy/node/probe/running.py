"""The probe as the process that starts it sees it: whatever becomes of it, the facts so far come back."""

import multiprocessing.connection
import time
from collections.abc import Callable, Container
from contextlib import ExitStack
from dataclasses import replace

from pytest_gdrcopy.host import Host
from pytest_gdrcopy.isolation.limits import shortage
from pytest_gdrcopy.isolation.process import Channel, Child, ChildDied, ChildHung, name_in_logs
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.facts import Failure, NodeFacts, Problem, Step

from .joining import join_trials, settle_flavors
from .kernel import KernelMark
from .steps import NodeProbe, Progress

_BEFORE_CUDA = Step.START, Step.FILES, Step.LOADER
_IN_GDRCOPY = Step.LIBRARY, Step.OPEN, Step.MAPPING, Step.CLOSE
_START_TIMEOUT, _TICK = 60.0, 0.5


def run_probe(
    make_host: Callable[[], Host], settings: Settings, facts: NodeFacts, meanwhile: Callable[[], None]
) -> tuple[NodeFacts, KernelMark | None]:
    """Several GPUs are tried in a process each, as one process makes its contexts one after another."""

    def in_processes(
        nodes: list[NodeFacts], work: Callable[[NodeProbe], None], then: Callable[[], None]
    ) -> list[Progress]:
        with ExitStack() as running:
            probes = [running.enter_context(_Probe(make_host, settings, node, work)) for node in nodes]
            _follow(probes, only_during=_BEFORE_CUDA)  # these need a CPU, which `then` would compete for
            then()
            _follow(probes)
        return [probe.last for probe in probes]

    (survey,) = in_processes([facts], NodeProbe.survey, meanwhile)
    node = survey.facts
    if len(node.gpus) > 1 and not node.problems:
        shares, at_once = [replace(node, gpus=[gpu], problems=[]) for gpu in node.gpus], settings.jobs or len(node.gpus)
        batches = [shares[first : first + at_once] for first in range(0, len(shares), at_once)]
        trials = [last for batch in batches for last in in_processes(batch, NodeProbe.trial, lambda: None)]
        join_trials(node, [trial.facts for trial in trials])
    settle_flavors(node)
    return node, survey.kernel_mark


class _Probe:
    """One process of the probe, and the last that was heard of it."""

    def __init__(
        self, make_host: Callable[[], Host], settings: Settings, node: NodeFacts, work: Callable[[NodeProbe], None]
    ) -> None:
        def body(channel: Channel) -> None:
            name_in_logs("probe")
            NodeProbe(make_host(), settings, node, channel.send).run(work)

        self.last = Progress(node, None, Problem(Step.START, ""), _START_TIMEOUT)
        self.child: Child | None = None
        self._silence = 0.0
        try:
            self.child = Child(body, own_group=True)
        except OSError as error:
            self._end_with(Problem(Step.START, shortage(error) or str(error), failure=Failure.LOW_LIMITS))

    def listen(self, waited: float) -> None:
        self._silence += waited
        while self.child and (step := self.last.step):
            try:
                if progress := self.child.poll():
                    self.last, self._silence = progress, 0.0
                elif self._silence > self.last.timeout:
                    raise ChildHung(f"gave no answer in {self.last.timeout:g} s")
                else:
                    return
            except ChildDied as death:
                self._end_with(_problem_of(death, step, stuck=not self.child.kill()))

    def _end_with(self, problem: Problem) -> None:
        self.last.facts.problems.append(problem)
        self.last = self.last._replace(step=None)

    def __enter__(self) -> "_Probe":
        return self

    def __exit__(self, *_: object) -> None:
        if self.child:
            self.child.kill()


def _follow(probes: list[_Probe], only_during: Container[Step] = tuple(Step)) -> None:
    while channels := [p.child.channel for p in probes if p.child and p.last.step and p.last.step.step in only_during]:
        started = time.monotonic()
        multiprocessing.connection.wait(channels, _TICK)
        waited = min(time.monotonic() - started, _TICK)  # any more, and the job was suspended
        for probe in probes:
            probe.listen(waited)


def _problem_of(death: ChildDied, step: Problem, stuck: bool) -> Problem:
    message = f"the probe {death}{', and cannot be killed' * stuck} at the step '{step.step}'"
    if (death.cancelled or death.killed) and not stuck:
        return replace(step, message=message, failure=Failure.CANCELLED)
    if not stuck and (reason := shortage(ChildDied(message))):
        return replace(step, message=reason, failure=Failure.LOW_LIMITS)
    where = step.step if step.step in _IN_GDRCOPY and not stuck else Step.PROBE
    return replace(step, step=where, message=message, failure=Failure.DIED)
