"""Our benchmarks beside upstream's tools, on the same library: python -m benchmarks.upstream_tools FOLDER_OF_TOOLS"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from .comparing import Figures, compare, figures_in, ours

COUNTERPARTS = {
    "gdrcopy_copylat": ("-k", "test_gdr_copy and not far_socket"),
    "gdrcopy_copybw": ("-k", "test_gdr_copy and not far_socket", "--gdr-bench-sizes=128K"),
    "gdrcopy_apiperf": ("-k", "test_api_calls"),
}


def upstream(tool: Path) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        log, report = Path(folder, "tool.log"), Path(folder, "report.json")
        log.write_bytes(subprocess.check_output(tool))
        subprocess.run(["pytest-gdrcopy", "import", log, "-o", report], check=True, capture_output=True)
        return figures_in(report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for tool, options in COUNTERPARTS.items():
        print(f"\n{tool}", flush=True)
        compare(partial(ours, *options), partial(upstream, arguments.folder / tool), arguments.rounds)


if __name__ == "__main__":
    main()
