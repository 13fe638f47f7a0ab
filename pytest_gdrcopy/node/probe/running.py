"""The probe as the process that starts it sees it: whatever becomes of it, the facts so far come back."""

import math
from collections.abc import Callable
from dataclasses import replace

from pytest_gdrcopy.host import Host
from pytest_gdrcopy.isolation.limits import shortage
from pytest_gdrcopy.isolation.process import Channel, Child, ChildDied, ChildHung, name_in_logs
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.facts import Failure, NodeFacts, Problem, Step

from .kernel import KernelMark
from .steps import NodeProbe, Progress

_IN_GDRCOPY = Step.LIBRARY, Step.OPEN, Step.MAPPING, Step.CLOSE
_START_TIMEOUT = 60.0


def run_probe(
    make_host: Callable[[], Host], settings: Settings, facts: NodeFacts, meanwhile: Callable[[], None]
) -> tuple[NodeFacts, KernelMark | None]:
    def probe(channel: Channel) -> None:
        name_in_logs("probe")
        NodeProbe(make_host(), settings, facts, channel.send).run()

    try:
        child = Child(probe, own_group=True)
    except OSError as error:
        facts.problems.append(Problem(Step.START, shortage(error) or str(error), failure=Failure.LOW_LIMITS))
        return facts, None
    last = Progress(facts, None, Problem(Step.START, ""), _START_TIMEOUT)
    with child:
        meanwhile()
        while step := last.step:
            try:
                last = _next_progress(child, last.timeout)
            except ChildDied as death:
                last.facts.problems.append(_problem_of(death, step, stuck=not child.kill()))
                break
    _settle_flavors(last.facts)
    return last.facts, last.kernel_mark


def _next_progress(child: Child, timeout: float) -> Progress:
    """It waits a second at a time, so that however long the job is suspended, that counts as one."""
    for _ in range(math.ceil(timeout)):
        try:
            progress: Progress = child.receive(1)
        except ChildHung:
            continue
        return progress
    raise ChildHung(f"gave no answer in {timeout:g} s")


def _problem_of(death: ChildDied, step: Problem, stuck: bool) -> Problem:
    message = f"the probe {death}{', and cannot be killed' * stuck} at the step '{step.step}'"
    if (death.cancelled or death.killed) and not stuck:
        return replace(step, message=message, failure=Failure.CANCELLED)
    if not stuck and (reason := shortage(ChildDied(message))):
        return replace(step, message=reason, failure=Failure.LOW_LIMITS)
    where = step.step if step.step in _IN_GDRCOPY and not stuck else Step.PROBE
    return replace(step, step=where, message=message, failure=Failure.DIED)


def _settle_flavors(node: NodeFacts) -> None:
    """The node's flavors are those of the first GPU that could be tried. A GPU keeps only ones that differ."""
    for index, untried in enumerate(node.flavors):
        own = [gpu.flavors[index] for gpu in node.gpus] or [untried]
        usual = node.flavors[index] = next((flavor for flavor in own if flavor.mapping_mode), own[0])
        for flavor in own:
            # The mode is the driver's, so it also holds where the experiment was cut short.
            flavor.mapping_mode = flavor.mapping_mode or usual.mapping_mode
            if node.simulated:
                flavor.name = f"{node.simulation}.{flavor.backend}" if node.flavors[1:] else f"{node.simulation}"
    for gpu in node.gpus:
        if gpu.flavors == node.flavors:
            gpu.flavors = []
