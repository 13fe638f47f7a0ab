"""The shape of `report.json`: what a run hands to the gate, the writers and the fleet's tools."""

from typing import Any, Literal, TypedDict

from . import __version__

SCHEMA_VERSION = 1

Verdict = Literal["pass", "fail", "inconclusive"]
Severity = Literal["error", "inconclusive", "warning", "info"]
# `tolerated` is a failure that does not count: a known defect with no fix, or a consumer that nobody named.
Outcome = Literal["passed", "failed", "not_applicable", "blocked", "tolerated", "waived"]
Node = dict[str, Any]  # `node.facts.NodeFacts` as a dict


class Finding(TypedDict):
    node: str
    code: str
    severity: Severity
    title: str
    evidence: str
    remedy: str
    gpu: int | None
    case: str | None  # the failed case that showed it; the finding then explains, and that case counts
    waived: str | None  # the waiver's reason


class Case(TypedDict):
    node: str
    id: str
    outcome: Outcome
    gpu: int | None
    flavor: str | None  # a `name` in the node's `flavors`; None for a case that needs CUDA alone
    duration_s: float
    message: str  # one line: why it did not pass, or what it recorded
    details: str  # the traceback or stack, and the output
    blocked_by: str | None  # a finding's code


class Consumer(TypedDict):
    node: str
    name: str  # ucx, nccl, libfabric, nvshmem, aws-ofi-nccl
    verdict: Literal["works", "fails", "untested"]
    detail: str
    required: bool


class Measurement(TypedDict):
    """The time of one operation on `size` bytes. A statistic that the source lacks is None."""

    node: str
    name: str
    size: int
    median_ns: float
    min_ns: float | None
    p99_ns: float | None
    max_ns: float | None
    samples: int | None
    statistic: Literal["median", "mean"]  # what `median_ns` holds: older upstream logs have only a mean
    simulated: bool
    gpu: int | None
    flavor: str | None
    allocator: str | None  # cumemalloc, vmm
    mapping_type: str | None  # wc, cache, device
    offset: int
    placement: str | None  # near, far: the CPU's NUMA node against the GPU's; None when not bound
    peer_gpu: int | None  # GPU-to-GPU copies only; equal to `gpu` on the diagonal
    link: str | None  # the class of the link to `peer_gpu`; "local" on the diagonal


class Rule(TypedDict):
    node: str
    id: str  # a test ID, such as policy::backend
    outcome: Literal["passed", "failed", "not_applicable"]
    message: str


class Waiver(TypedDict):
    kind: Literal["case", "finding"]
    pattern: str
    reason: str
    expires: str  # ISO date
    state: Literal["used", "stale", "expired"]
    matched: list[str]


class Report(TypedDict):
    schema_version: int
    tool_version: str
    source: Literal["run", "import"]
    verdict: Verdict
    reason: str
    complete: bool
    simulated: bool
    started: str | None  # ISO 8601, UTC
    duration_s: float | None
    command: str
    node: Node
    other_nodes: list[Node]  # a run over several hosts or simulated flavors; every row names its node
    findings: list[Finding]
    claims: dict[str, str]  # a case's ID without its parameters -> what it claims
    cases: list[Case]
    consumers: list[Consumer]
    measurements: list[Measurement]
    baseline_measurements: list[Measurement]  # those of --gdr-baseline, for the curves
    rules: list[Rule]
    waivers: list[Waiver]


def nodes_of(report: Report) -> list[Node]:
    return [report["node"], *report["other_nodes"]]


def empty_report(node: Node, source: Literal["run", "import"], command: str) -> Report:
    """A report with nothing in it yet. It is incomplete, so it can never read as a pass."""
    return Report(
        schema_version=SCHEMA_VERSION,
        tool_version=__version__,
        source=source,
        verdict="inconclusive",
        reason="the run was cut short",
        complete=False,
        simulated=node["simulated"],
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
