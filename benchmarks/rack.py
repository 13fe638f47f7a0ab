"""The matrix of a simulated rack under mpiexec: its rounds, and the time that they would take on hardware.

    python benchmarks/rack.py [NODES [more options for pytest]]

The target is under 60 s for one method on 18 nodes of 4 GPUs.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_gdrcopy.rack.copying import COPIES_ALONE, COPIES_TOGETHER, UNTIMED_COPIES

COPY_SECONDS = (256 << 20) / 395e9  # as published for GH200 by cuMemcpyAsync
ROUND_SECONDS = 0.04  # for a round's exchange and its calls, which took 12 to 37 ms from four threads on an H200


def main() -> None:
    nodes, *options = sys.argv[1:] or ["18"]
    with tempfile.TemporaryDirectory() as folder:
        pytest = str(Path(sys.executable).with_name("pytest")), "-p", "gdrcopy", "-q", "--gdr-mpi", "--gdr-sim=fabric"
        matrix = "--gdr-bench", "--gdr-bench-time=0.000001", "conformance/test_bench_rack.py", "-k", "memcpy"
        done = subprocess.run(["mpiexec", "-n", nodes, *pytest, *matrix, "--gdr-report=.", *options], cwd=folder)
        report = json.loads(Path(folder, "report.json").read_text())
    if not (said := re.fullmatch(r"(\d+) GPUs, .*, (\d+) rounds", report["cases"][0]["message"])):
        sys.exit(f"the matrix did not finish (exit status {done.returncode})")
    gpus, rounds = map(int, said.groups())
    # All to one shares one link among slices, so each of its copies takes as long as a whole one.
    one_way = 4 * (gpus - 1)
    copies = one_way * COPIES_ALONE + (rounds - one_way) * COPIES_TOGETHER + rounds * UNTIMED_COPIES
    seconds = copies * COPY_SECONDS + rounds * ROUND_SECONDS
    print(f"{gpus} GPUs, {len(report['measurements']):,} figures in {rounds} rounds: {seconds:.0f} s on hardware")


if __name__ == "__main__":
    main()
