"""What a run says of each consumer."""

from collections.abc import Iterator, Mapping, Sequence

from pytest_gdrcopy.results.consumers import CONSUMER_NAMES, Consumer
from pytest_gdrcopy.results.facts import NodeFacts
from pytest_gdrcopy.results.report import GRAVEST_FIRST, Case


def consumer_rows(node: NodeFacts, replays: Mapping[str, Sequence[Case]], required: frozenset[str]) -> list[Consumer]:
    """`replays` holds the cases of each consumer, by its name."""
    rows = []
    for name in CONSUMER_NAMES:
        row = Consumer(node=node.name, name=name, verdict="untested", detail="", required=name in required)
        worst = min(replays.get(name, ()), key=lambda case: GRAVEST_FIRST.index(case.outcome), default=None)
        row.detail = worst.message if worst else "its case was not selected"
        if worst and worst.outcome == "passed":
            row.verdict, row.detail = "works", "it finds the library, and its calls work"
        elif worst and worst.outcome in ("failed", "waived", "tolerated"):
            row.verdict = "fails"
        rows.append(row)
    return rows


def describe_consumers(rows: Sequence[Consumer]) -> Iterator[str]:
    if working := [row.name for row in rows if row.verdict == "works"]:
        yield f"consumers that work: {', '.join(working)}"
    yield from (f"consumer {row.name}: {row.detail}" for row in rows if row.verdict == "fails")
