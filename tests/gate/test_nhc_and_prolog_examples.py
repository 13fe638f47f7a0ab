"""What the NHC check and the Slurm prolog decide, with stand-ins for our commands, NHC's and Slurm's."""

import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
WRITE_THE_STATUS = """
for word; do case $word in --report=*|--gdr-report=*) folder=${word#*=};; esac; done
[ -z "$STATUS" ] || { mkdir -p "$folder"; echo "$STATUS" >"$folder/status.txt"; }
"""
AS_NHC_DOES = f'die() {{ echo "$2"; exit "$1"; }}; log() {{ :; }}; . "{EXAMPLES}/nhc/gdrcopy.nhc"; check_gdrcopy'


@pytest.fixture
def run(tmp_path):
    commands = tmp_path / "bin"
    commands.mkdir()
    stand_ins = {"sinfo": "echo idle", "scontrol": 'echo "$*"', "logger": ""}
    for name, body in (stand_ins | dict.fromkeys(["pytest", "pytest-gdrcopy"], WRITE_THE_STATUS)).items():
        (commands / name).write_text(f"#!/bin/sh\n{body}\n")
        (commands / name).chmod(0o755)

    def run(script, status, **variables):
        variables |= {
            "PATH": f"{commands}:/usr/bin:/bin",
            "GDRCOPY_VENV": tmp_path,
            "GDRCOPY_STATE": tmp_path / "state",
        }
        done = subprocess.run(
            ["bash", "-c", script], env=variables | {"STATUS": status}, capture_output=True, text=True
        )
        return done.returncode, done.stdout.strip()

    return run


def test_nhc_keeps_the_last_verdict_until_there_is_another(run):
    online, offline = (0, ""), (1, "check_gdrcopy:  no module")
    statuses = "inconclusive: busy", "fail: no module", "inconclusive: busy", "", "pass: fine", ""
    assert [run(AS_NHC_DOES, status) for status in statuses] == [online, offline, offline, offline, online, online]


@pytest.mark.parametrize(
    ("status", "gpus", "result"),
    [
        ("fail: no module", "0", (1, "update NodeName=n1 State=DRAIN Reason=gdrcopy: no module")),
        ("fail: no module", "", (0, "")),
        ("pass: fine", "0", (0, "")),
        ("inconclusive: busy", "0", (0, "")),
        ("", "0", (0, "")),
    ],
)
def test_the_prolog_stops_only_a_gpu_job_on_a_failed_node(run, status, gpus, result):
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": gpus, "SLURMD_NODENAME": "n1"}
    assert run(f'"{EXAMPLES}/slurm/prolog.sh"', status, **job) == result
