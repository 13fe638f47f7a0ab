"""What a fleet keeps of one node's run. A thousand whole reports would not fit in memory."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

from pytest_gdrcopy.results.figures import READ, WRITE
from pytest_gdrcopy.results.findings import counting
from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.report import Outcome, Report, Verdict, claim_of, gravest
from pytest_gdrcopy.units import mib_per_second

from ..causes import Cause, causes_of
from ..environment import cluster_uuids, flavor_label, hardware, versions

Kind = Literal["hardware", "simulated", "imported"]
HEADLINES = ("write_latency_ns", "write_mib_per_s", "read_latency_ns", "read_mib_per_s")


@dataclass(eq=False)
class NodeRun:
    name: str
    hostname: str | None
    host_names: list[str]  # what --expect may call it: a run over ssh names a host as the user did
    file: str
    kind: Kind
    started: str | None
    verdict: Verdict
    reason: str
    hardware: str
    flavors: list[str]
    versions: dict[str, str]
    outcomes: dict[Outcome, int]
    causes: list[Cause]
    claims: dict[str, dict[str, Outcome]]  # flavor -> claim -> its gravest outcome
    gpu_uuids: set[str]
    cluster_uuids: list[str]
    imex_node_list: list[str] | None
    headlines: dict[str, float]
    checks: Counter[str]  # how many cases each claim had, and each rule and the benchmarks once
    failed_checks: set[str]
    superseded: bool = False

    def start_time(self) -> datetime | None:
        try:
            time = datetime.fromisoformat((self.started or "").replace("Z", "+00:00"))
        except ValueError:
            return None
        return time if time.tzinfo else time.replace(tzinfo=timezone.utc)


def summarize(part: Report, file: Path) -> NodeRun:
    node = part.node
    kind: Kind = "imported" if part.source == "import" else "simulated" if part.simulated else "hardware"
    name = node.name
    if kind == "simulated" and node.hostname and node.hostname not in name:
        name += f"@{node.hostname}"  # every host's simulator gives its nodes the same names
    causes, checks = causes_of(part), list(_checks(part))
    for cause in causes:
        cause.nodes = [name]
    return NodeRun(
        name=name,
        hostname=node.hostname,
        host_names=list(filter(None, [name, node.name.partition("/")[0], node.hostname])),
        file=str(file),
        kind=kind,
        started=part.started,
        verdict=part.verdict,
        reason=part.reason,
        hardware=marked(hardware(node), kind),
        flavors=[marked(flavor_label(flavor), kind) for flavor in node.flavors],
        versions=versions(node),
        outcomes=dict(Counter(case.outcome for case in part.cases)),
        causes=causes,
        claims=_claims(part, kind),
        gpu_uuids={gpu.uuid for gpu in node.gpus if gpu.uuid},
        cluster_uuids=cluster_uuids(node),
        imex_node_list=_interned(node.imex.node_list) if node.imex else None,
        headlines=_headlines(part.measurements),
        checks=Counter(name for name, _ in checks),
        failed_checks={name for name, failed in checks if failed},
    )


def _checks(part: Report) -> Iterator[tuple[str, bool]]:
    """The name of each check, and whether it failed."""
    yield from ((sys.intern(claim_of(case)), case.outcome == "failed") for case in part.cases)
    yield from ((rule.id, rule.outcome == "failed") for rule in part.rules)
    if part.measurements:  # some errors show only in them
        yield "benchmarks", bool(counting(part.findings, "error"))


def marked(label: str, kind: Kind) -> str:
    """Groups are keyed by their labels, so this also keeps hardware apart from what is not."""
    return label if kind == "hardware" else f"{kind.upper()} {label}"


def _interned(addresses: list[str] | None) -> list[str] | None:
    return addresses and [sys.intern(address) for address in addresses]  # every node lists every other


def _claims(part: Report, kind: Kind) -> dict[str, dict[str, Outcome]]:
    labels = {flavor.name: flavor_label(flavor) for flavor in part.node.flavors}
    claims: dict[str, dict[str, Outcome]] = {}
    seen = dict.fromkeys((case.flavor, claim_of(case), case.outcome) for case in part.cases)
    for flavor, claim, outcome in seen:
        for label in [labels.get(flavor, flavor)] if flavor else labels.values() or ["no flavor"]:
            column = claims.setdefault(marked(label, kind), {})
            column[sys.intern(claim)] = gravest([outcome, column.get(claim, outcome)])
    return claims


def _headlines(measurements: list[Measurement]) -> dict[str, float]:
    """Each GPU's best latency and best bandwidth, and of those the worst."""
    figures = {}
    for direction, name in ("write", WRITE), ("read", READ):
        by_gpu: dict[int | None, list[Measurement]] = {}
        for row in measurements:
            if row.name == name:
                by_gpu.setdefault(row.gpu, []).append(row)
        if gpus := by_gpu.values():
            latency = max(min(row.median_ns for row in rows) for rows in gpus)
            rate = min(max(mib_per_second(row.size, row.median_ns) for row in rows) for rows in gpus)
            figures[f"{direction}_latency_ns"] = round(latency, 1)
            figures[f"{direction}_mib_per_s"] = round(rate, 1)
    return figures
