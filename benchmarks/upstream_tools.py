"""Our benchmarks beside upstream's tools, on one library and one CPU: python -m benchmarks.upstream_tools FOLDER"""

import argparse
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from .comparing import Figures, compare, figures_in, ours

COPIES = (
    "gdrcopy_copylat -w 100 -r 20",  # its 10,000 writes of each large size would take half a minute
    "gdrcopy_copylat -s 65536",  # up to here, its own counts take the place of those
    "gdrcopy_copybw",
)
KERNELS = "gdrcopy_pplat", "gdrcopy_pplat -m 1"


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where upstream's tools are")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--api", action="store_true", help="also gdrcopy_apiperf")
    parser.add_argument("--no-kernels", action="store_true", help="leave out gdrcopy_pplat, as on a virtual GPU")
    arguments = parser.parse_args()
    commands, cases = COPIES, "test_gdr_copy and not far_socket"
    if not arguments.no_kernels:
        commands, cases = (*commands, *KERNELS), f"{cases} or (test_ping_pong[ or gpu_as_producer) and flag"
    if arguments.api:
        commands, cases = (*commands, "gdrcopy_apiperf"), f"{cases} or test_api_calls"
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    compare(partial(ours, "-k", cases), partial(upstream, arguments.folder, commands), arguments.rounds)


if __name__ == "__main__":
    main()
