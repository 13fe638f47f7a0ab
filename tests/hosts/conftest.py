import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ..running import ENVIRONMENT
from .sshd import loopback_sshd

PYTEST = Path(sys.executable).with_name("pytest")


class Result:
    """A run of the plugin on the simulator, in a process of its own."""

    def __init__(self, folder, arguments, environment):
        command = [PYTEST, "-p", "gdrcopy", "--gdr-level=quick", "--gdr-report", "out", *arguments]
        command += ["-pno:hypothesispytest", "-pno:pytest_cov"]  # not under test, and slow to load in every worker
        done = subprocess.run(
            command, cwd=folder, env=ENVIRONMENT | environment, capture_output=True, text=True, timeout=120
        )
        self.folder, self.status, self.output = folder, done.returncode, done.stdout + done.stderr
        print(self.output)
        self.report = json.loads((folder / "out/report.json").read_text())

    def outcomes(self, node=None):
        return {case["id"]: case["outcome"] for case in self.report["cases"] if node in (None, case["node"])}

    def errors(self):
        return {(row["node"], row["code"]): row for row in self.report["findings"] if row["severity"] == "error"}

    def junit(self, file="out/junit.xml"):
        """Whether each testcase is red, by its full name."""
        cases = list(ElementTree.parse(self.folder / file).iter("testcase"))
        red = {f"{c.get('classname')}.{c.get('name')}": any(e.tag in ("failure", "error") for e in c) for c in cases}
        assert len(red) == len(cases), "two testcases have one name"
        return red


@pytest.fixture
def run(tmp_path):
    return lambda *arguments, **environment: Result(tmp_path, arguments, environment)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with loopback_sshd(tmp_path_factory.mktemp("sshd")) as ssh_config:
        yield ssh_config


@pytest.fixture
def on_hosts(run, sshd, tmp_path):
    """Runs on `alpha` and `beta`, which are the sshd, or `dead` and `gone`, which are a closed port."""

    def run_on(hosts, *arguments, **environment):
        specs = [f"ssh={host}//ssh_config={sshd}//chdir={tmp_path / 'remote'}" for host in hosts]
        tx = [word for spec in specs for word in ("--tx", spec)]
        return run("--gdr-sim=persistent", "--dist", "each", *tx, *arguments, **environment)

    return run_on
