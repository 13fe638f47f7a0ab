"""The benchmarks that need CUDA alone, beside plain CUDA C. It takes a GPU and nvcc: python -m benchmarks.plain_cuda"""

import subprocess
import tempfile
from pathlib import Path

from .comparing import Figures, compare, ours


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "plain"), Path(__file__).with_suffix(".cu")
        subprocess.run(["nvcc", "-O2", "-arch=native", source, "-o", program, "-lcuda"], check=True)

        def plain() -> Figures:
            rows = map(str.split, subprocess.check_output(program, text=True).splitlines())
            return {(name, int(size)): float(time) for name, size, time in rows}

        options = (
            "-m",
            "gdr_benchmark and gdr_cuda_only",
            "--gdr-bench-sizes=4,4K,128K,16M",
            "--gdr-bench-affinity=none",
        )
        compare(lambda: ours(*options), plain, rounds=5)


if __name__ == "__main__":
    main()
