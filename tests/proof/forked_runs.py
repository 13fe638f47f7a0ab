"""Runs of the suite through planting.py."""

import json
import re
import subprocess
import sys
from pathlib import Path

from pytest_gdrcopy.plugin.suite import NAME, suite_folder

from ..running import ENVIRONMENT, Result

_SCRIPT = Path(__file__).with_name("planting.py")
# With plain asserts, a case that leaves its message to pytest has none.
_ARGUMENTS = ["-p", "gdrcopy", "-p", "no:hypothesispytest", "-p", "no:cov", "-p", "no:cacheprovider", "--assert=plain"]
_FILES = {
    name: f"{NAME}/{path.name}"
    for path in suite_folder().glob("test_*.py")
    for name in re.findall(r"(?m)^def (test_\w+)", path.read_text())
}


def run_all(folder, runs):
    """`runs` has pytest's arguments and the cases to select, by any key. Returns the results by those keys."""
    folders = {key: folder / str(number) for number, key in enumerate(runs)}
    plan = []
    for key, (arguments, cases) in runs.items():
        folders[key].mkdir()
        files = sorted({_FILES[case.partition("[")[0]] for case in cases})
        plan.append([str(folders[key]), [*_ARGUMENTS, "--gdr-report=out", *arguments, *files], cases])
    (folder / "runs.json").write_text(json.dumps(plan))
    subprocess.run([sys.executable, _SCRIPT, folder / "runs.json"], env=ENVIRONMENT, check=True, timeout=1500)
    return {
        key: Result(int((own / "status").read_text()), (own / "output").read_text(), own)
        for key, own in folders.items()
    }
