"""The Slurm health check's decision, with stand-ins for pytest and for Slurm's commands."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples/slurm/healthcheck.sh"


@pytest.fixture
def check(tmp_path):
    """Runs the check after a run with this status and verdict, and gives what it asked of scontrol."""
    commands, asked = tmp_path / "bin", tmp_path / "asked"
    commands.mkdir()

    def run(status, verdict, node_state="idle"):
        write = f"mkdir -p report; echo '{verdict}: no module' >report/status.txt" if verdict else ""
        for name, body in {
            "pytest": f"{write}\nexit {status}",
            "sinfo": f"echo {node_state}",
            "scontrol": f'echo "$*" >"{asked}"',
            "logger": "",
        }.items():
            (commands / name).write_text(f"#!/bin/sh\n{body}\n")
            (commands / name).chmod(0o755)
        asked.write_text("")
        settings = {"GDRCOPY_VENV": tmp_path, "GDRCOPY_STATE": tmp_path / "state", "SLURMD_NODENAME": "n1"}
        subprocess.run([SCRIPT], env={"PATH": commands} | settings, capture_output=True, timeout=30)
        return asked.read_text().strip()

    return run


@pytest.mark.parametrize("status", [1, 124], ids=["in time", "then timed out"])
def test_a_failure_drains_with_its_reason(check, status):
    assert check(status, "fail") == "update NodeName=n1 State=DRAIN Reason=gdrcopy: no module"


@pytest.mark.parametrize(
    ("status", "verdict"),
    [(0, "pass"), (75, "inconclusive"), (2, "inconclusive"), (5, "inconclusive"), (1, "inconclusive"), (4, None)],
)
def test_nothing_else_drains(check, status, verdict):
    assert check(status, verdict) == ""


def test_a_broken_install_does_not_drain_on_an_old_report(check):
    assert check(1, "fail")
    assert check(1, None) == ""


def test_an_earlier_drain_keeps_its_reason(check):
    assert check(1, "fail", node_state="drained") == ""
