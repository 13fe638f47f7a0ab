"""Times the report writers and `merge` against their targets. From the checkout: python -m benchmarks.reports

Each figure comes from a new process, so it includes the imports.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_gdrcopy.reports.storage.files import to_json
from pytest_gdrcopy.units import MIB
from tests.reports.full_size import full_size_report

_WRITE = """
import json, pathlib, sys, time
import pytest  # a run has loaded it already
from pytest_gdrcopy.document import empty_report
report, folder = json.load(open(sys.argv[1])), pathlib.Path(sys.argv[2])
start = time.perf_counter()
from pytest_gdrcopy.reports.writer import write_placeholder, write_report
write_placeholder(empty_report(report["node"], "run", "pytest"), folder)
middle = time.perf_counter()
write_report(report, folder, anonymize=sys.argv[3] == "True")
print(middle - start, time.perf_counter() - middle)
"""
_MERGE = "import sys; from pytest_gdrcopy.reports.cli import main; sys.exit(main())"


def time_writing(source: Path, folder: Path, anonymize: bool) -> None:
    command = [sys.executable, "-c", _WRITE, str(source), str(folder), str(anonymize)]
    runs = [list(map(float, subprocess.check_output(command, text=True).split())) for _ in range(5)]
    placeholder, report = (statistics.median(times) for times in zip(*runs, strict=True))
    print(
        f"write, anonymize={anonymize}: placeholder {placeholder * 1000:.0f} ms, reports {report:.2f} s "
        f"(target 1.5 s), page {(folder / 'report.html').stat().st_size / 1e6:.2f} MB"
    )


def time_merging(files: list[Path], folder: Path) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-c", _MERGE, "merge", *map(str, files), "-o", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 1) or not (folder / "fleet.html").exists():
        sys.exit("merge gave no verdict")
    print(
        f"merge {len(files)} nodes: {seconds:.1f} s, {usage.ru_maxrss * 1024 / MIB:.0f} MiB, page "
        f"{(folder / 'fleet.html').stat().st_size / 1e6:.2f} MB (targets at 1,000: 60 s, 1,024 MiB, 10 MB)"
    )


def make_node(number: int, folder: Path) -> Path:
    """One node in 50 is slow, and one in 10 fails a claim."""
    report = full_size_report(f"node{number:04}", slowdown=1.5 if number % 50 == 7 else 1.0)
    if number % 10 == 3:
        report["cases"][number % 130] |= {"outcome": "failed", "message": "wrong data", "details": "a line\n" * 50}
    path = folder / f"node{number:04}.json"
    path.write_text(to_json(report))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="*", default=[250, 500, 1000], help="fleet sizes to merge")
    parser.add_argument("--report", type=Path, help="time writing this report.json, not a made-up one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = [make_node(number, folder) for number in range(max(options.nodes, default=1))]
        print(f"a node's report is {files[0].stat().st_size / 1e6:.2f} MB")
        for anonymize in False, True:
            time_writing(options.report or files[0], folder / "run", anonymize)
        for count in options.nodes:
            time_merging(files[:count], folder / f"fleet{count}")


if __name__ == "__main__":
    main()
