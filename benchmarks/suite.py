"""What a run costs on one GPU: python -m benchmarks.suite [--sanity=PATH_OF_GDRCOPY_SANITY] [--gdr-sim=FLAVOR]"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from pytest_gdrcopy.units import MIB

EMPTY_CASES = "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_empty(gdr, n): pass\n"


def seconds(folder: Path, command: list[str], **variables: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, check=True)
    return time.perf_counter() - start


def alternate(folder: Path, commands: dict[str, list[str]], rounds: int) -> dict[str, float]:
    """The median time of each command, after one round that fills the caches."""
    times = [{name: seconds(folder, command) for name, command in commands.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(each[name] for each in times[1:]) for name in commands}


def print_levels(folder: Path, suite: list[str], doctor: list[str], sanity: str | None) -> None:
    commands = {"standard level": suite, "quick level": [*suite, "--gdr-level=quick"], "doctor": doctor}
    for name, taken in alternate(folder, commands | ({"gdrcopy_sanity": [sanity]} if sanity else {}), 5).items():
        print(f"{name}: {taken:.2f} s")
    print(f"largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MiB")


def print_counts(folder: Path, suite: list[str]) -> None:
    seconds(folder, [*suite, "-p", "counting"], PYTHONPATH=str(Path(__file__).parent))
    totals: Counter[str] = Counter()
    for what, amount in map(str.split, (folder / "counts.log").read_text().splitlines()):
        totals[what] += int(amount)
    print(f"CUDA contexts: {totals['contexts']}\nread through mappings: {totals['read'] / MIB:.0f} MiB")


def print_harness(folder: Path, suite: list[str]) -> None:
    few, many = 10, 510
    for count in few, many:
        (folder / f"test_{count}.py").write_text(EMPTY_CASES.format(count))
    times = alternate(folder, {str(count): [*suite, f"test_{count}.py"] for count in (few, many)}, 3)
    print(f"harness: {(times[str(many)] - times[str(few)]) / (many - few) * 1000:.1f} ms a case")


def print_bystander(folder: Path) -> None:
    (folder / "test_other.py").write_text("def test_other(): pass\n")
    plain = ["pytest", "test_other.py"]
    times = alternate(folder, {"with": plain, "without": [*plain, "-p", "no:gdrcopy"]}, 30)
    print(f"added to a run that does not use the plugin: {(times['with'] - times['without']) * 1000:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sanity", type=os.path.abspath)
    arguments, options = parser.parse_known_args()
    options.append("--gdr-gpu=0")
    suite = ["pytest", "-p", "gdrcopy", "-q", *options]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_levels(folder, suite, ["pytest-gdrcopy", "doctor", *options], arguments.sanity)
        print_counts(folder, suite)
        print_harness(folder, suite)
        print_bystander(folder)


if __name__ == "__main__":
    main()
