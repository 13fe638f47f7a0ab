"""What one run of one of upstream's tools said."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .lines import Line

TestOutcome = Literal["passed", "failed", "not_applicable"]


class Gpu(NamedTuple):
    ordinal: int
    name: str
    pci_address: str


class Figure(NamedTuple):
    name: str
    size: int
    time_ns: float
    statistic: Literal["median", "mean"] = "mean"
    min_ns: float | None = None
    iterations: int | None = None
    offset: int = 0


class Result(NamedTuple):
    name: str
    outcome: TestOutcome
    message: str = ""
    details: str = ""


@dataclass
class LoggedRun:
    start: Line
    tool: str
    label: str = ""  # the rank or host in front of its lines
    gpus: list[Gpu] = field(default_factory=list)
    gpu: int | None = None
    allocator: str | None = None
    mapping_type: str | None = None
    figures: list[Figure] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    errors: list[Line] = field(default_factory=list)  # failed assertions, crashes and wrong data
    gaps: list[str] = field(default_factory=list)  # what the report lacks, as `FILE:LINE: cause`
    cut: str | None = None  # why the log does not hold the whole run, in the same form

    @property
    def failed(self) -> bool:
        return bool(self.errors) or any(result.outcome == "failed" for result in self.results)
