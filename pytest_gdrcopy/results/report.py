"""The shape of `report.json`: what a run hands to the gate, the writers and the fleet's tools.

A new key must have a default, so that stored reports keep opening.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

from pytest_gdrcopy import __version__

from .consumers import Consumer
from .facts import NodeFacts
from .findings import Finding
from .measurements import Measurement
from .scope import Scope

SCHEMA_VERSION = 1

Verdict = Literal["pass", "fail", "inconclusive"]
Source = Literal["run", "import"]
# `tolerated` is a failure that does not count: a known defect with no fix, or a consumer that nobody named.
Outcome = Literal["passed", "failed", "not_applicable", "blocked", "tolerated", "waived"]
RuleOutcome = Literal["passed", "failed", "not_applicable"]
Seconds = Annotated[float, msgspec.Meta(ge=0, lt=1e18)]
# One word for several cases is the first of these that any of them had.
GRAVEST_FIRST: tuple[Outcome, ...] = "failed", "blocked", "waived", "tolerated", "passed", "not_applicable"


class Case(msgspec.Struct, kw_only=True):
    node: str
    id: str
    outcome: Outcome
    gpu: int | None = None
    flavor: str | None = None  # a `name` in the node's `flavors`; None for a case that needs CUDA alone
    duration_s: Seconds = 0.0
    message: str = ""  # one line: why it did not pass, or what it recorded
    details: str = ""  # the traceback or stack, and the output
    blocked_by: str | None = None  # a finding's code
    properties: dict[str, str] | None = None  # from `record_property`


class Rule(msgspec.Struct, kw_only=True):
    node: str
    id: str  # a test ID, such as policy::backend
    outcome: RuleOutcome
    message: str
    gpus: list[int] = []  # those that broke it


class Waiver(msgspec.Struct, kw_only=True):
    kind: Literal["case", "finding"]
    pattern: str
    reason: str
    expires: str  # ISO date
    state: Literal["used", "stale", "expired"]
    matched: list[str]


class Report(msgspec.Struct, kw_only=True):
    schema_version: int
    tool_version: str
    source: Source
    verdict: Verdict
    reason: str
    complete: bool
    simulated: bool
    started: str | None  # ISO 8601, UTC
    duration_s: Seconds | None
    command: str
    scope: Scope | None = None  # None in an imported log, and in a report of release 0.1.0
    info: dict[str, str] = {}  # from --gdr-info
    node: NodeFacts
    other_nodes: list[NodeFacts]  # a run over several hosts or simulated flavors; every row names its node
    findings: list[Finding]
    claims: dict[str, str]  # a case's ID without its parameters -> what it claims
    cases: list[Case]
    consumers: list[Consumer]
    measurements: list[Measurement]
    baseline_measurements: list[Measurement]  # those of --gdr-baseline, for the curves
    baseline_nodes: list[NodeFacts] = []  # their GPUs, to pair them as the gate did
    rules: list[Rule]
    waivers: list[Waiver]


def nodes_of(report: Report) -> list[NodeFacts]:
    return [report.node, *report.other_nodes]


def claim_of(case: Case) -> str:
    return claim_in(case.id)


def claim_in(case_id: str) -> str:
    """A case's ID without its parameters."""
    return case_id.partition("[")[0]


def gravest(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=GRAVEST_FIRST.index)


def empty_report(node: NodeFacts, source: Source, command: str) -> Report:
    """A report with nothing in it yet. It is incomplete, so it can never read as a pass."""
    return Report(
        schema_version=SCHEMA_VERSION,
        tool_version=__version__,
        source=source,
        verdict="inconclusive",
        reason="the run was cut short",
        complete=False,
        simulated=node.simulated,
        started=None,
        duration_s=None,
        command=command,
        node=node,
        other_nodes=[],
        findings=[],
        claims={},
        cases=[],
        consumers=[],
        measurements=[],
        baseline_measurements=[],
        rules=[],
        waivers=[],
    )
