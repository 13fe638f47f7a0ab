"""`pytest-gdrcopy merge`: one fleet report from many nodes' reports."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pytest_gdrcopy.results.verdict import EXIT_STATUS
from pytest_gdrcopy.text import printable

from .. import publish as writer
from ..fleet import files as fleet_files
from ..fleet.hostlist import expected_hosts
from ..fleet.verdict import Fleet, LoadedReports
from ..storage.errors import InputError

_NOT_REPORTS = {"benchmarks.json", fleet_files.JSON}
_MOST_LINES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a report, or a folder to search")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="HOSTS",
        help="hosts that must have reported: a file of them, or a list such as 'gpu[001-128],login1'",
    )
    parser.add_argument("--latest", action="store_true", help="count only each node's newest run, not all")
    parser.add_argument("--fail-on-slow", action="store_true", help="fail on slow outliers, not only list them")


def run(options: argparse.Namespace) -> int:
    expected = expected_hosts(options.expect)
    if (options.output / writer.JSON).exists():
        raise InputError(f"{options.output}: holds a run, whose junit.xml would be lost; give -o another folder")
    options.output.mkdir(parents=True, exist_ok=True)
    for name in fleet_files.FILES:  # a merge that is killed must not leave the last one's verdict
        (options.output / name).unlink(missing_ok=True)

    loaded = LoadedReports()
    named = set(options.paths)
    for file in _with_progress(_find_reports(options.paths, loaded.damaged)):
        loaded.read(file, named=file in named)
    fleet = Fleet(loaded, expected, latest=options.latest, fail_on_slow=options.fail_on_slow)
    fleet_files.write_fleet(fleet, options.output)
    for line in [*_summary(fleet), f"wrote {options.output / fleet_files.HTML}"]:
        print(printable(line).replace("\n", " "))
    return EXIT_STATUS[fleet.verdict]


def _find_reports(paths: Sequence[Path], damaged: dict[str, str]) -> list[Path]:
    """Every file that may be a report, once. What keeps us from one goes into `damaged`."""

    def unreadable(error: OSError) -> None:
        damaged[error.filename] = f"{error.filename}: {error.strerror}"

    files: list[Path] = []
    for path in paths:
        found = list(_search(path, unreadable)) if path.is_dir() else [path]
        if not found:
            damaged.setdefault(str(path), f"{path}: there is no report in this folder")
        files += found
    return list({os.path.realpath(file): file for file in reversed(files)}.values())[::-1]


def _search(top: Path, unreadable: Callable[[OSError], None]) -> Iterator[Path]:
    visited = set()
    for folder, folders, names in os.walk(top, onerror=unreadable, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in visited else sorted(name for name in folders if not name.startswith("."))
        visited.add(real)
        if writer.HTML in names and writer.JSON not in names:
            yield Path(folder, writer.JSON)  # it was lost, which reading it will tell
        for name in sorted(names):
            if name.endswith(".json") and not name.startswith(".") and name not in _NOT_REPORTS:
                yield Path(folder, name)


def _with_progress(files: Sequence[Path]) -> Iterator[Path]:
    """One line that changes on a terminal, and a line now and then in a log."""
    end, interval = ("\r", 0.1) if sys.stderr.isatty() else ("\n", 2.0)
    shown = time.monotonic()
    for done, file in enumerate(files):
        if time.monotonic() - shown >= interval:
            shown = time.monotonic()
            print(f"read {done} of {len(files)} files", end=end, file=sys.stderr, flush=True)
        yield file
    print(f"read {len(files)} of {len(files)} files", file=sys.stderr, flush=True)


def _summary(fleet: Fleet) -> Iterator[str]:
    topics = {
        "missing": [_some(fleet.missing)] if fleet.missing else [],
        "damaged": list(fleet.loaded.damaged.values()),
        "cause": [f"{cause.weight}: {cause.title[:200]}: {_some(cause.nodes)}" for cause in fleet.causes],
        "IMEX": [f"{_some(one.nodes)}: {one.difference[:200]}" for one in fleet.imex_mismatches],
        "slow": [f"{node}: {fleet_files.describe_outlier(rows[0])}" for node, rows in fleet.slow.items()],
        "drift": [f"{one.component} is {_some(list(one.nodes))} on {one.hardware}" for one in fleet.drift],
        "repeated": [f"{node}: each of these counts: {_some(files)}" for node, files in fleet.repeated.items()],
        "ignored": [f"{file}: not a report" for file in fleet.loaded.ignored],
    }
    for topic, lines in topics.items():
        yield from (f"{topic:9}{line}" for line in lines[:_MOST_LINES])
        if len(lines) > _MOST_LINES:
            yield f"{topic:9}and {len(lines) - _MOST_LINES} more"
    yield f"{fleet.verdict.upper()}{' (SIMULATED)' if fleet.simulated else ''}: {fleet.reason}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
