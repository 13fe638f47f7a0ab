"""A report's verdict, checked against its rows and shared out among its nodes."""

from msgspec.structs import replace

from .facts import NodeFacts
from .report import Report, nodes_of
from .verdict import judge_report, worst

_ROWS = "findings", "cases", "consumers", "measurements", "rules"


def reconciled(report: Report) -> Report:
    """The report, with a verdict no better than its rows justify. A worse one stands: the run may know more."""
    report = replace(report)
    verdict, reason = judge_report(report)
    if worst([verdict, report.verdict]) != report.verdict:
        report.reason = f"{reason} (the file says {report.verdict}, which its rows do not justify)"
        report.verdict = verdict
    if any(node.simulated for node in nodes_of(report)) or any(row.simulated for row in report.measurements):
        report.simulated = True
    return report


def split_by_node(report: Report) -> list[Report]:
    """One report for each node, with that node's own verdict and scope.

    A row that names a node with no facts, such as a host that died before its probe, gets a bare node.
    """

    def part_for(node: NodeFacts) -> Report:
        return replace(report, node=node, other_nodes=[], **{key: [] for key in _ROWS})

    parts = {node.name: part_for(node) for node in nodes_of(report)}
    for key in _ROWS:
        rows = getattr(report, key)
        if {row.node for row in rows} == {report.node.name}:  # as in nearly every report of a large fleet
            setattr(parts[report.node.name], key, list(rows))
            continue
        for row in rows:
            if row.node not in parts:
                parts[row.node] = part_for(NodeFacts(row.node, simulated=report.simulated))
            getattr(parts[row.node], key).append(row)
    if len(parts) > 1:
        explained = report.verdict == judge_report(report)[0]  # if not, the verdict is the whole run's
        for name, part in parts.items():
            part.scope = report.scope and report.scope.of_node(name)
            if explained:
                part.verdict, part.reason = judge_report(part)
    return list(parts.values())
