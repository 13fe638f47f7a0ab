"""Runs of upstream's tools, put together as one report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_gdrcopy.results.codes.logs import LogCode
from pytest_gdrcopy.results.facts import GpuFacts, NodeFacts
from pytest_gdrcopy.results.figures import CUMEMCPY_OF
from pytest_gdrcopy.results.findings import Finding, finding
from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.report import Case, Report, empty_report
from pytest_gdrcopy.results.verdict import judge_report

from .runs import Figure, Gpu, LoggedRun, Result


def assemble(runs: Sequence[LoggedRun], name: str, command: str) -> Report:
    nodes = _group_by_node(runs, name)
    first, *others = (_facts(node, its_runs) for node, its_runs in nodes.items())
    report = empty_report(first, "import", command)
    report.other_nodes = others
    for node, its_runs in nodes.items():
        report.cases += _cases(node, its_runs)
        for run in its_runs:
            report.measurements += [_measurement(node, run, figure) for figure in run.figures]
            report.findings += _findings(node, run)
    for case in report.cases:
        test = case.id.partition("[")[0]
        report.claims[test] = f"Upstream's {test.replace('::', ': ')}, as its log tells it."
    report.complete = not any(run.cut for run in runs)
    report.verdict, report.reason = judge_report(report)
    if holds_only_measurements(report):
        report.reason = "the logs hold measurements and no tests: upstream's benchmarks judge nothing"
    return report


def holds_only_measurements(report: Report) -> bool:
    return report.complete and bool(report.measurements) and not report.cases


def _group_by_node(runs: Sequence[LoggedRun], name: str) -> dict[str, list[LoggedRun]]:
    """Logs name no host. Runs are kept apart if their labels or their lists of GPUs differ."""
    labelled = len({run.label for run in runs} - {""}) > 1
    groups: dict[str, list[list[LoggedRun]]] = {}
    for run in runs:
        machines = groups.setdefault(f"{name}-{run.label}" if labelled and run.label else name, [])
        for machine in reversed(machines):
            if not run.gpus or _gpus(machine) in ([], run.gpus):
                machine.append(run)
                break
        else:
            machines.append([run])
    return {
        f"{node}.{number}" if number > 1 else node: machine
        for node, machines in groups.items()
        for number, machine in enumerate(machines, 1)
    }


def _gpus(runs: list[LoggedRun]) -> list[Gpu]:
    return next((run.gpus for run in runs if run.gpus), [])


def _facts(name: str, runs: list[LoggedRun]) -> NodeFacts:
    listed = {gpu.ordinal: GpuFacts(gpu.ordinal, gpu.name, pci_address=gpu.pci_address) for gpu in _gpus(runs)}
    used = sorted({run.gpu for run in runs if run.gpu is not None})
    gpus = [listed.get(ordinal, GpuFacts(ordinal)) for ordinal in used]
    return NodeFacts(name, visible_gpus=len(listed) or None, gpus=gpus)


def _cases(node: str, runs: list[LoggedRun]) -> Iterator[Case]:
    seen: Counter[str] = Counter()
    for run in runs:
        for result in _results(run):
            case_id = f"{run.tool}::{result.name}"
            seen[case_id] += 1
            if (repeat := seen[case_id]) > 1:
                case_id = f"{case_id[:-1]}-run{repeat}]" if "[" in case_id else f"{case_id}[run{repeat}]"
            yield Case(
                node=node,
                id=case_id,
                outcome=result.outcome,
                gpu=run.gpu,
                flavor=None,
                duration_s=0.0,
                message=result.message,
                details=result.details,
                blocked_by=None,
            )


def _results(run: LoggedRun) -> list[Result]:
    """The run's own results. Its error messages explain the failed ones, or else are a failure themselves."""
    errors = "\n".join(f"{line.where}: {line.text}" for line in run.errors[:50])
    if any(result.outcome == "failed" for result in run.results):
        return [r._replace(details=r.details or errors) if r.outcome == "failed" else r for r in run.results]
    if not errors:
        return run.results
    message = errors.partition("\n")[0]
    if "word content expected" in message:
        message = f"{run.errors[0].where}: the data that was read back differs from what was written"
    return [*run.results, Result("runs_without_error", "failed", message, errors)]


def _measurement(node: str, run: LoggedRun, figure: Figure) -> Measurement:
    mapped = figure.name not in CUMEMCPY_OF.values()
    return Measurement(
        node=node,
        name=figure.name,
        size=figure.size,
        median_ns=round(figure.time_ns, 6),
        min_ns=figure.min_ns and round(figure.min_ns, 6),
        p99_ns=None,
        max_ns=None,
        samples=figure.iterations,
        statistic=figure.statistic,
        simulated=False,
        gpu=run.gpu,
        flavor=None,
        allocator=run.allocator,
        mapping_type=run.mapping_type if mapped else None,
        offset=figure.offset,
        placement=None,
        peer_gpu=None,
        link=None,
    )


def _findings(node: str, run: LoggedRun) -> Iterator[Finding]:
    if run.cut:
        yield finding(node, LogCode.LOG_CUT_SHORT, run.cut, run.gpu)
    yield from (finding(node, LogCode.LOG_HAS_GAPS, gap, run.gpu) for gap in run.gaps)
