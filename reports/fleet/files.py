"""A fleet as HTML, JSON, JUnit and CSV."""

import csv
import io
from dataclasses import asdict
from pathlib import Path

from pytest_gdrcopy import __version__
from pytest_gdrcopy.results.report import GRAVEST_FIRST, gravest
from pytest_gdrcopy.text import printable
from pytest_gdrcopy.units import format_size, format_time

from ..html.pages import render_page
from ..junit.xml import Entry, Result, Suite, to_xml
from ..storage.files import to_json, write_atomically
from .outliers import MIN_NODES, MIN_SLOWDOWN, MIN_Z_SCORE, Outlier
from .runs import HEADLINES, NodeRun
from .verdict import Fleet

FLEET_SCHEMA_VERSION = 1
JSON, JUNIT, CSV, HTML = FILES = ("fleet.json", "junit.xml", "fleet.csv", "fleet.html")
_RESULTS: dict[str, Result] = {"pass": "passed", "fail": "failure", "inconclusive": "error"}
_RUN_KEYS = ("name", "hostname", "kind", "verdict", "reason", "file", "started", "superseded", "hardware")


def write_fleet(fleet: Fleet, folder: Path) -> None:
    for name, make in (JSON, _json), (JUNIT, _junit), (CSV, _csv), (HTML, _html):
        write_atomically(folder / name, make(fleet))


def describe_outlier(outlier: Outlier) -> str:
    where = "" if outlier.gpu is None else f" on GPU {outlier.gpu}"
    where += "" if outlier.peer_gpu is None else f" with GPU {outlier.peer_gpu}"
    return (
        f"{outlier.name} of {format_size(outlier.size)}{where} takes {format_time(outlier.median_ns)}, "
        f"{outlier.slowdown:.2f} times the fleet's {format_time(outlier.fleet_median_ns)}"
    )


def _json(fleet: Fleet) -> str:
    keys = (*_RUN_KEYS, "flavors", "versions", "outcomes", "headlines")
    return to_json(
        {
            "fleet_schema_version": FLEET_SCHEMA_VERSION,
            "tool_version": __version__,
            "verdict": fleet.verdict,
            "reason": fleet.reason,
            "simulated": fleet.simulated,
            "missing": fleet.missing,
            "damaged": [{"file": file, "error": error} for file, error in fleet.loaded.damaged.items()],
            "ignored": fleet.loaded.ignored,
            "repeated": fleet.repeated,
            "runs": [{key: getattr(run, key) for key in keys} for run in fleet.loaded.runs],
            "causes": [asdict(cause) for cause in fleet.causes],
            "groups": [asdict(group) for group in fleet.groups],
            "drift": [asdict(drift) for drift in fleet.drift],
            "imex_mismatches": [asdict(mismatch) for mismatch in fleet.imex_mismatches],
            "outliers": [asdict(outlier) for outlier in fleet.outliers],
            "matrix": [{"claim": claim, "flavors": cells} for claim, cells in fleet.matrix.claims.items()],
        }
    )


def _junit(fleet: Fleet) -> str:
    """A testcase a node: millions of cases would swamp a CI server, and each node's own file has them."""
    entries = [Entry("fleet", "fleet::verdict", _RESULTS[fleet.verdict], fleet.reason)]
    entries += map(_run_entry, fleet.runs)
    entries += (Entry("missing", host, "failure", "expected, and never reported") for host in fleet.missing)
    entries += (Entry("damaged", file, "failure", error) for file, error in fleet.loaded.damaged.items())
    for mismatch in fleet.imex_mismatches:
        entries += (Entry("imex", node, "failure", mismatch.difference) for node in mismatch.nodes)
    for node, outliers in fleet.slow.items():
        slowest, *rest = map(describe_outlier, outliers[:20])
        entries.append(Entry("slow", node, "failure" if fleet.fail_on_slow else "skipped", slowest, "\n".join(rest)))
    properties = {"verdict": fleet.verdict, "reason": fleet.reason, "simulated": str(fleet.simulated).lower()}
    return to_xml([Suite("fleet (SIMULATED)" if fleet.simulated else "fleet", entries, properties)])


def _run_entry(run: NodeRun) -> Entry:
    causes = [f"{cause.weight}: {cause.title} [{cause.key}] {cause.remedy}" for cause in run.causes[:20]]
    name = run.name if run.kind == "hardware" else f"{run.name} ({run.kind.upper()})"
    return Entry("node", name, _RESULTS[run.verdict], run.reason, "\n".join([*causes, run.file]))


def _csv(fleet: Fleet) -> str:
    """A row a run, and one for each node or file that gave none."""
    mismatched = {node for mismatch in fleet.imex_mismatches for node in mismatch.nodes}
    slow_runs = {(outlier.node, outlier.file) for outlier in fleet.outliers}
    rows: list[dict[str, object]] = [
        {key: getattr(run, key) for key in _RUN_KEYS}
        | {"flavors": "; ".join(run.flavors), **run.versions}
        | {outcome: run.outcomes.get(outcome, 0) for outcome in GRAVEST_FIRST}
        | {name: run.headlines.get(name) for name in HEADLINES}
        | {"slow": (run.name, run.file) in slow_runs, "imex_mismatch": run.name in mismatched}
        for run in fleet.loaded.runs
    ]
    rows += ({"name": host, "verdict": "missing", "reason": "never reported"} for host in fleet.missing)
    rows += ({"file": file, "verdict": "damaged", "reason": why} for file, why in fleet.loaded.damaged.items())
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys([*_RUN_KEYS, *(rows[0] if rows else ())])))
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    # A spreadsheet would run a cell that starts like a formula.
    text = printable(value).replace("\n", " ")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _html(fleet: Fleet) -> str:
    return render_page(
        "fleet.html",
        fleet=fleet,
        tool_version=__version__,
        describe_outlier=describe_outlier,
        gravest=gravest,
        slow={"nodes": MIN_NODES, "percent": round(100 * (MIN_SLOWDOWN - 1)), "z": MIN_Z_SCORE},
    )
