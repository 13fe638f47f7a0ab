"""Our medians beside a reference's, from runs that alternate."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from pytest_gdrcopy.base.units import format_size, format_time

Figures = dict[tuple[str, int], float]  # nanoseconds, by name and size
Pair = tuple[Figures, dict[str, Figures]]  # ours, and those of each of the reference's tools


def figures_in(report: Path) -> Figures:
    return {(m["name"], m["size"]): m["median_ns"] for m in json.loads(report.read_text())["measurements"]}


def ours(*arguments: str, **environment: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        command = ["pytest", "-p", "gdrcopy", "--gdr-gpu=0", "--gdr-bench", "--gdr-report=.", *arguments]
        subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True)
        return figures_in(Path(folder, "report.json"))


def compare(measure: Callable[[], Figures], references: Callable[[], dict[str, Figures]], rounds: int) -> None:
    print_pairs([(measure(), references()) for _ in range(rounds)])


def print_pairs(runs: list[Pair]) -> None:
    """A host drifts, so ratios are taken pair by pair."""
    for tool, figures in runs[0][1].items():
        print(f"\n{tool:30}{'size':>9}{'ours':>10}{'theirs':>10}{'apart':>9}{'their spread':>14}")
        for key in sorted(figures):
            own, theirs = statistics.median(mine[key] for mine, _ in runs), [their[tool][key] for _, their in runs]
            other = statistics.median(theirs)
            apart = statistics.median(mine[key] / their[tool][key] for mine, their in runs) - 1
            spread, mark = (max(theirs) - min(theirs)) / other, "" if abs(apart) <= 0.05 else "  beyond 5%"
            times = f"{format_time(own):>10}{format_time(other):>10}"
            print(f"{key[0]:30}{format_size(key[1]):>9}{times}{apart:>+9.1%}{spread:>14.1%}{mark}")
