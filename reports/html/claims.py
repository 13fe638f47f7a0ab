"""The matrix of claims against GPU and flavor."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from pytest_gdrcopy.results.report import Case, Outcome, Report, claim_of, gravest

_COLUMNS_ON_A_PAGE = 16

Column = tuple[str, str | None, int | None]  # node, flavor, GPU


@dataclass
class Row:
    claim: str
    cells: list[Outcome | None]
    note: str  # why some of its cases did not apply


@dataclass
class Table:
    headings: list[tuple[str, int]]  # a flavor, and how many columns it spans
    gpus: list[int | None]
    topics: dict[str, list[Row]]


def topic_of(claim: str) -> str:
    module = claim.partition("::")[0].rpartition("/")[2]
    return module.removeprefix("test_").removesuffix(".py").replace("_", " ")


def claim_tables(report: Report) -> list[Table]:
    """The matrix, cut into tables that are narrow enough to print."""
    by_column: dict[Column, list[Case]] = defaultdict(list)
    for case in report.cases:
        by_column[case.node, case.flavor, case.gpu].append(case)
    # A case that has no flavor or no GPU shows in every column that it speaks for.
    for wide in [column for column in by_column if None in column]:
        if narrow := [column for column in by_column if column != wide and _covers(wide, column)]:
            cases = by_column.pop(wide)
            for column in narrow:
                by_column[column] += cases
    columns = sorted(by_column, key=lambda column: (column[0], column[1] or "", column[2] or 0))
    several = bool(report.other_nodes)
    return [
        _table({column: by_column[column] for column in columns[start : start + _COLUMNS_ON_A_PAGE]}, several)
        for start in range(0, len(columns), _COLUMNS_ON_A_PAGE)
    ]


def _covers(wide: Column, column: Column) -> bool:
    return all(ours in (None, theirs) for ours, theirs in zip(wide, column, strict=True))


def _table(by_column: dict[Column, list[Case]], name_nodes: bool) -> Table:
    rows: dict[str, Row] = {}
    for index, cases in enumerate(by_column.values()):
        for case in cases:
            row = rows.setdefault(claim_of(case), Row(claim_of(case), [None] * len(by_column), ""))
            row.cells[index] = gravest([case.outcome, row.cells[index] or "not_applicable"])
            if case.outcome == "not_applicable":
                row.note = row.note or case.message
    topics: dict[str, list[Row]] = defaultdict(list)
    for row in rows.values():
        topics[topic_of(row.claim)].append(row)
    headings = [
        (_heading(node, flavor, name_nodes), len(list(group)))
        for (node, flavor), group in groupby(by_column, key=lambda column: column[:2])
    ]
    return Table(headings, [gpu for _, _, gpu in by_column], dict(sorted(topics.items())))


def _heading(node: str, flavor: str | None, name_nodes: bool) -> str:
    if name_nodes and node != f"sim-{flavor}":
        return f"{node} {flavor or ''}"
    return flavor or "any flavor"
