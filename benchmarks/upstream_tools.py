"""Our benchmarks beside upstream's tools, on one library and one CPU: python -m benchmarks.upstream_tools FOLDER"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from .comparing import Figures, Pair, compare, figures_in, ours, print_pairs

HERE = Path(__file__).parent
TOOLS = {"ping-pong": ("gdrcopy_pplat", "gdrcopy_pplat -m 1"), "api": ("gdrcopy_apiperf",)}
CASES = {"ping-pong": "(test_ping_pong[ or gpu_as_producer) and flag", "api": "test_api_calls"}


def upstream(tools: Path, commands: tuple[str, ...]) -> dict[str, Figures]:
    figures: dict[str, Figures] = {}
    for command in commands:
        tool, *options = command.split()
        with tempfile.TemporaryDirectory() as folder:
            log, report = Path(folder, "tool.log"), Path(folder, "report.json")
            log.write_bytes(subprocess.check_output([tools / tool, *options]))
            subprocess.run(["pytest-gdrcopy", "import", log, "-o", report], check=True, capture_output=True)
            figures.setdefault(tool, {}).update(figures_in(report))
    return figures


def in_turns(tools: Path, direction: str) -> tuple[Figures, list[Pair]]:
    """One run of our benchmarks: what it reports, and each of its rounds with the tools' runs that came amid it."""
    rounds: dict[int, dict[str, Figures]] = defaultdict(lambda: defaultdict(dict))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-shared", "-fPIC", HERE / "again.c", "-o", "again.so"], cwd=folder, check=True)
        path = os.pathsep.join([str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])])
        environment = {"PYTHONPATH": path, "UPSTREAM_TOOLS": str(tools), "TURNS_FOLDER": folder}
        cases = f"test_gdr_copy and {direction} and not far_socket"
        reported = ours("-p", "in_turns", "-k", cases, "--gdr-timeout=300", **environment)
        for number, whose, name, size, time in map(json.loads, Path(folder, "turns.jsonl").read_text().splitlines()):
            rounds[number][whose][name, size] = time
    return reported, [(each.pop("ours"), each) for each in rounds.values()]


def medians(pairs: list[Pair]) -> dict[str, Figures]:
    return {
        tool: {key: statistics.median(theirs[tool][key] for _, theirs in pairs) for key in figures}
        for tool, figures in pairs[0][1].items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=os.path.abspath, help="where upstream's tools are")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--of", nargs="+", choices=["write", "read", *TOOLS], default=["write", "read", "ping-pong"])
    arguments = parser.parse_args()
    tools = Path(arguments.folder)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for part in arguments.of:
        if part in TOOLS:
            compare(partial(ours, "-k", CASES[part]), partial(upstream, tools, TOOLS[part]), arguments.runs)
            continue
        runs = [in_turns(tools, part) for _ in range(arguments.runs)]
        print("\nEach round, beside the tool's run amid it:")
        print_pairs([pair for _, pairs in runs for pair in pairs])
        print("\nEach report, beside the median of the tool's runs amid it:")
        print_pairs([(reported, medians(pairs)) for reported, pairs in runs])


if __name__ == "__main__":
    main()
