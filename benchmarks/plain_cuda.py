"""The benchmarks that need CUDA alone, beside plain CUDA C. It takes a GPU and nvcc: python -m benchmarks.plain_cuda"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from .comparing import Figures, compare, ours


def plain(program: Path, part: str) -> dict[str, Figures]:
    rows = map(str.split, subprocess.check_output([program, part], text=True).splitlines())
    return {"plain CUDA C": {(name, int(size)): float(time) for name, size, time in rows}}


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # both on one CPU
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "plain"), Path(__file__).with_suffix(".cu")
        subprocess.run(["nvcc", "-O2", "-arch=native", source, "-o", program, "-lcuda"], check=True)
        copies = "-k", "(test_cumemcpy or test_gpu_to_gpu) and test_bench", "--gdr-bench-sizes=4,4K,128K,16M"
        compare(partial(ours, *copies), partial(plain, program, "copies"), rounds=5)
        # A round trip varies from process to process, so it takes more rounds.
        ping_pong = "-k", "through_host_memory and flag"
        compare(partial(ours, *ping_pong), partial(plain, program, "ping-pong"), rounds=31)


if __name__ == "__main__":
    main()
