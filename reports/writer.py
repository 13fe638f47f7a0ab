"""The three files of `--gdr-report`."""

import html
import json
from pathlib import Path

from pytest_gdrcopy.document import Report
from pytest_gdrcopy.text import printable

from .files import to_json, write_atomically
from .junit import run_junit
from .summary import reconciled

JSON, JUNIT, HTML = "report.json", "junit.xml", "report.html"
BENCHMARKS = "benchmarks.json"
_PLACEHOLDER = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>{label}: GDRCopy on {node}</title>
<body style="font: 16px system-ui, sans-serif; margin: 3em">
<h1 style="background: #8a5a00; color: white; padding: .5em">{label}</h1>
<p>The GDRCopy run on {node} is incomplete: it is still going, or it was killed. This is not a pass.</p>
<pre>{command}</pre>
</body></html>
"""


def write_report(report: Report, folder: Path, *, anonymize: bool = False) -> None:
    if anonymize and (folder / BENCHMARKS).exists():
        _anonymize_benchmarks(folder / BENCHMARKS, report)
    report = _as_published(report, anonymize)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / JSON, to_json(report))  # first: the others can be made again from it
    write_views(report, folder)


def write_views(report: Report, folder: Path) -> None:
    """Write the files that are made from `report.json`."""
    write_atomically(folder / JUNIT, run_junit(report))
    from .run_page import run_page  # late: the placeholder must not wait for the template engine

    write_atomically(folder / HTML, run_page(report))


def write_placeholder(report: Report, folder: Path, *, anonymize: bool = False) -> None:
    """Put an incomplete report in place of an earlier run's, in case this run is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    # All go before any is written, so that a full disk cannot leave an old pass behind.
    for name in JSON, JUNIT, HTML, BENCHMARKS:
        (folder / name).unlink(missing_ok=True)
    report = _as_published({**report, "complete": False}, anonymize)
    write_atomically(folder / JSON, to_json(report))
    write_atomically(folder / JUNIT, run_junit(report))
    page = _PLACEHOLDER.format(
        label="INCOMPLETE (SIMULATED)" if report["simulated"] else "INCOMPLETE",
        node=html.escape(printable(report["node"]["name"])),
        command=html.escape(printable(report["command"])),
    )
    write_atomically(folder / HTML, page)


def _anonymize_benchmarks(path: Path, report: Report) -> None:
    from .anonymizing import anonymized_benchmarks

    try:
        document = anonymized_benchmarks(json.loads(path.read_bytes()), report)
    except (ValueError, LookupError, TypeError):
        return  # not pytest-benchmark's, so not ours to change
    write_atomically(path, json.dumps(document))


def _as_published(report: Report, anonymize: bool) -> Report:
    if anonymize:
        from .anonymizing import anonymized

        report = anonymized(report)
    return reconciled(report)
