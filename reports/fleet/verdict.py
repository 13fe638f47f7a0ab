"""Many nodes' reports, brought to one verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_gdrcopy.results.parts import split_by_node
from pytest_gdrcopy.results.report import Verdict
from pytest_gdrcopy.results.verdict import worst

from ..causes import Cause, grouped
from ..storage.errors import InputError
from ..storage.loading import REPORT_NAME, NotAReport, load_report
from . import groups
from .hostlist import missing_hosts
from .outliers import Figures, Outlier
from .runs import NodeRun, summarize


@dataclass
class LoadedReports:
    """The reports that were read, one at a time."""

    runs: list[NodeRun] = field(default_factory=list)
    figures: Figures = field(default_factory=Figures)
    claims: dict[str, str] = field(default_factory=dict)
    damaged: dict[str, str] = field(default_factory=dict)  # file -> what is wrong with it
    ignored: list[str] = field(default_factory=list)

    def read(self, file: Path, *, named: bool) -> None:
        """Take in one file. Other JSON may lie among the reports, but not in a file that the user `named`."""
        try:
            report = load_report(file)
        except InputError as error:
            if isinstance(error, NotAReport) and not named and file.name != REPORT_NAME:
                self.ignored.append(str(file))
            else:
                self.damaged[str(file)] = str(error)
            return
        self.claims |= report.claims
        for part in split_by_node(report):
            self.runs.append(summarize(part, file))
            self.figures.add(self.runs[-1], part)


class Fleet:
    def __init__(self, loaded: LoadedReports, expected: Sequence[str], *, latest: bool, fail_on_slow: bool) -> None:
        if latest:
            _supersede(loaded.runs)
        self.loaded = loaded
        self.fail_on_slow = fail_on_slow
        self.runs = sorted((run for run in loaded.runs if not run.superseded), key=lambda run: run.name)
        self.simulated = any(run.kind == "simulated" for run in self.runs)
        # A simulated run vouches for no machine, unless the whole fleet is a rehearsal.
        self.rehearsal = {run.kind for run in self.runs} == {"simulated"}
        tested = [run for run in self.runs if run.kind == "hardware" or self.rehearsal]
        self.stand_ins = [run for run in self.runs if run.kind != "hardware" and not self.rehearsal]
        self.expected = list(expected)
        self.missing = missing_hosts(expected, (name for run in tested for name in run.host_names))
        self.repeated = {name: [r.file for r in runs] for name, runs in _by_node(self.runs).items() if runs[1:]}
        self.causes: list[Cause] = grouped([cause for run in self.runs for cause in run.causes])
        self.groups = groups.groups(self.runs)
        self.drift = groups.drift(self.runs)
        self.imex_mismatches = groups.imex_mismatches(self.runs)
        self.matrix = groups.flavor_matrix(self.runs)
        self.outliers, compared = loaded.figures.outliers()
        self.compared = groups.names_of(list(compared))
        self.slow: dict[str, list[Outlier]] = {}  # by node, the slowest first
        for outlier in self.outliers:
            self.slow.setdefault(outlier.node, []).append(outlier)
        self.node_verdicts = {name: worst(r.verdict for r in runs) for name, runs in _by_node(self.runs).items()}
        self.verdict, self.reason = self._judge()

    def _judge(self) -> tuple[Verdict, str]:
        verdicts = list(self.node_verdicts.values())
        mismatched = {node for mismatch in self.imex_mismatches for node in mismatch.nodes}
        failures = _clauses(
            (verdicts.count("fail"), "node", "failed"),
            (len(self.missing), "expected node", "never reported"),
            (len(self.loaded.damaged), "report", "could not be read"),
            (len(mismatched), "node", "listed other IMEX nodes than the rest of the cluster"),
            (len(self.slow) if self.fail_on_slow else 0, "node", "ran slowly"),
        )
        doubts = _clauses(
            (verdicts.count("inconclusive"), "node", "had no conclusive run"),
            (len(self.stand_ins), "run", "came from the simulator or an import, which vouches for no machine"),
        )
        if self.fail_on_slow and not self.compared:
            doubts.append("no node had figures and enough peers to tell whether it is slow")
        if failures or doubts:
            return "fail" if failures else "inconclusive", "; ".join(failures + doubts)
        if not verdicts:
            return "inconclusive", "no report was found"
        remarks = _clauses((len(verdicts), "node", "passed"), (len(self.slow), "node", "ran slowly"))
        return "pass", "; ".join(remarks)


def _clauses(*counts: tuple[int, str, str]) -> list[str]:
    return [f"{number} {noun}{'s' * (number > 1)} {verb}" for number, noun, verb in counts if number]


def _by_node(runs: Sequence[NodeRun]) -> dict[str, list[NodeRun]]:
    by_node = defaultdict(list)
    for run in runs:
        by_node[run.name].append(run)
    return by_node


def _supersede(runs: Sequence[NodeRun]) -> None:
    """Set aside each run that is known to be followed by another of the same machine."""
    # An anonymized run has no host name: every one of those is "node-1".
    for same_name in _by_node([run for run in runs if run.hostname]).values():
        times = {run: time for run in same_name if (time := run.start_time())}
        for run, time in times.items():
            run.superseded = any(times[other] > time and _retests(other, run) for other in times)


def _retests(later: NodeRun, earlier: NodeRun) -> bool:
    # Containers on different machines can share a host name, but not a GPU. A repair may swap some GPUs.
    same_machine = not earlier.gpu_uuids or bool(earlier.gpu_uuids & later.gpu_uuids)
    repeats = all(later.checks[name] >= earlier.checks[name] for name in earlier.failed_checks)
    return later.kind == earlier.kind and same_machine and repeats and len(later.gpu_uuids) >= len(earlier.gpu_uuids)
