"""Our medians beside a reference's, from runs that alternate."""

import json
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from pytest_gdrcopy.units import format_size, format_time

Figures = dict[tuple[str, int], float]  # nanoseconds, by name and size


def figures_in(report: Path) -> Figures:
    return {(m["name"], m["size"]): m["median_ns"] for m in json.loads(report.read_text())["measurements"]}


def ours(*arguments: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        command = ["pytest", "-p", "gdrcopy", "--gdr-gpu=0", "--gdr-bench", "--gdr-report=.", *arguments]
        subprocess.run(command, cwd=folder, capture_output=True)
        return figures_in(Path(folder, "report.json"))


def compare(measure: Callable[[], Figures], reference: Callable[[], Figures], rounds: int) -> None:
    mine, theirs = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for take, kept in (measure, mine), (reference, theirs):
            for key, nanoseconds in take().items():
                kept[key].append(nanoseconds)
    print(f"{'':30}{'size':>9}{'ours':>10}{'theirs':>10}{'apart':>9}{'their spread':>14}")
    for name, size in sorted(theirs):
        own, other = statistics.median(mine[name, size]), statistics.median(theirs[name, size])
        spread = (max(theirs[name, size]) - min(theirs[name, size])) / other
        apart = own / other - 1
        mark = "" if abs(apart) <= max(0.05, spread) else "  beyond both 5% and the spread"
        times = f"{format_time(own):>10}{format_time(other):>10}"
        print(f"{name:30}{format_size(size):>9}{times}{apart:>+9.1%}{spread:>14.1%}{mark}")
