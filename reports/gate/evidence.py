"""What a rule looks at, and what it answers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_gdrcopy.results.consumers import Consumer
from pytest_gdrcopy.results.facts import NodeFacts
from pytest_gdrcopy.results.findings import Finding
from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.report import Case, Report


@dataclass(frozen=True)
class Evidence:
    """One node's share of a report."""

    node: NodeFacts
    findings: list[Finding]
    cases: list[Case]
    consumers: list[Consumer]
    measurements: list[Measurement]
    deselected: Sequence[str]  # the IDs of the cases that the command left out

    @classmethod
    def of(cls, report: Report, node: NodeFacts, deselected: Sequence[str]) -> "Evidence":
        name = node.name
        return cls(
            node,
            [row for row in report.findings if row.node == name],
            [row for row in report.cases if row.node == name],
            [row for row in report.consumers if row.node == name],
            [row for row in report.measurements if row.node == name],
            deselected,
        )

    @property
    def gpus(self) -> list[int]:
        return [gpu.ordinal for gpu in self.node.gpus]

    @property
    def simulated(self) -> bool:
        return self.node.simulated or any(row.simulated for row in self.measurements)


class Result(NamedTuple):
    id: str
    outcome: Literal["passed", "failed", "not_applicable"]
    message: str


def passed(rule_id: str, message: str) -> Result:
    return Result(rule_id, "passed", message)


def failed(rule_id: str, message: str) -> Result:
    return Result(rule_id, "failed", message)


def decided(rule_id: str, holds: bool, found: str, required: str) -> Result:
    return passed(rule_id, found) if holds else failed(rule_id, f"{found}; the policy requires {required}")


def listed(items: Iterable[str], separator: str = ", ", most: int = 4) -> str:
    """The first few of what may be hundreds, so that a message stays one line."""
    distinct = list(dict.fromkeys(items))
    rest = len(distinct) - most
    return separator.join(distinct[:most]) + (f"{separator}and {rest} more" if rest > 0 else "")


def with_unique_ids(results: Iterable[Result]) -> Iterator[Result]:
    """Number the repeats: CI systems show one JUnit case of a name, and could hide the one that failed."""
    seen: Counter[str] = Counter()
    for result in results:
        seen[result.id] += 1
        yield result if seen[result.id] == 1 else result._replace(id=f"{result.id}-{seen[result.id]}")
