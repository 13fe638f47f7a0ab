"""The job itself under a real mpiexec: how GPUs are dealt, what is refused, and ranks that break or die."""

import os

import pytest

from .conftest import evidence, findings, outcomes

CASES = "--gdr-sim=fabric", "conformance/test_rack.py"
# In the worker of rank 1, just as its GPUs would write to the other nodes.
SABOTAGE = """
import os, psutil, signal
from pytest_gdrcopy.plugin.mpi.launcher import find_launch
from pytest_gdrcopy.rack.mesh import Mesh

unsignalled = [psutil.Process()]  # the rank's pytest; psutil refuses a PID that has been reused

def signal_once(number):
    if unsignalled:
        unsignalled.pop().send_signal(number)

if find_launch().rank == 1:
    Mesh.write = lambda *arguments: {}
"""


def sabotage(folder, action):
    (folder / "conftest.py").write_text(SABOTAGE.format(action))


def test_one_rank_a_gpu_gives_the_report_of_one_rank_a_node(mpiexec):
    ranks = [[f"--gdr-node-name={node}"] for node in "ababa"]

    result = mpiexec(["--gdr-sim=fabric", "--gdr-gpu=1,2", "--gdr-level=quick"], ranks)

    report = result.report
    assert (result.status, outcomes(result)) == (0, {"a": {"passed"}, "b": {"passed"}}), result
    nodes = report["node"], *report["other_nodes"]
    assert [(node["name"], [gpu["ordinal"] for gpu in node["gpus"]]) for node in nodes] == [
        ("a", [1, 2]),
        ("b", [1, 2]),
    ]
    assert (report["scope"]["left_out_gpus"], report["scope"]["left_out_ids"]) == ({"a": [0, 3], "b": [0, 3]}, {})
    assert evidence(result, "rank-without-gpu") == ["3 ranks for 2 GPUs; the spare ones did nothing"]


def test_with_no_fabric_each_node_is_tested_and_a_broken_one_is_named(mpiexec):
    result = mpiexec(["--gdr-sim=persistent", "--gdr-level=quick"], [[], ["--gdr-fault=no-gpu"], []])

    assert (result.status, findings(result)) == (1, [("sim-node1", "no-gpu", None)]), result
    assert outcomes(result) == {
        "sim-node0": {"not_applicable"},
        "sim-node1": {"blocked"},
        "sim-node2": {"not_applicable"},
    }
    assert "passed" in outcomes(result, "test_data")["sim-node2"]


def test_a_worker_that_crashes_amid_a_case_fails_its_node_alone(mpiexec, tmp_path):
    sabotage(tmp_path, "os.abort()")

    result = mpiexec(CASES, 3)

    failed = [(case["node"], case["message"]) for case in result.report["cases"] if case["outcome"] == "failed"]
    assert (result.status, result.report["complete"], len(failed)) == (1, True, 1), result
    assert failed[0][0] == "sim-node1" and "SIGABRT" in failed[0][1]
    assert outcomes(result, "cpu_write") == {f"sim-node{number}": {"passed"} for number in range(3)}


def test_a_node_whose_last_partner_crashes_amid_a_case_does_not_pass_it(mpiexec, tmp_path):
    sabotage(tmp_path, "os.abort()")

    result = mpiexec(CASES, 2)

    assert outcomes(result, "share_exported") == {"sim-node0": {"blocked"}, "sim-node1": {"failed"}}, result


def test_a_killed_rank_ends_the_job_and_the_report_says_how_far_it_got(mpiexec, tmp_path):
    sabotage(tmp_path, "signal_once(signal.SIGKILL)")

    (tmp_path / "policy.toml").write_text("require.gpus = 4")
    (temporary := tmp_path / "tmp").mkdir()

    result = mpiexec([*CASES, "--gdr-policy=policy.toml"], before=("env", f"TMPDIR={temporary}"))

    assert result.status != 0
    assert list(temporary.iterdir()) == []
    assert (result.report["verdict"], result.report["complete"]) == ("inconclusive", False), result
    assert any(
        text.startswith("rank 1 ") and "had run 4 of 7 cases" in text for text in evidence(result, "rank-unfinished")
    )


def test_sigterm_leaves_the_child_that_holds_mpi_alive(mpiexec, tmp_path):
    """scancel signals every process of a job, and the ranks must still gather their report."""
    (tmp_path / "conftest.py").write_text(
        "import psutil\n"
        "def pytest_collection_finish():\n"
        "    for child in psutil.Process().children():\n"
        "        child.terminate()\n"
    )

    result = mpiexec(CASES, 2)

    assert (result.status, outcomes(result)) == (0, {"sim-node0": {"passed"}, "sim-node1": {"passed"}}), result


def test_a_silent_rank_is_given_up_and_the_others_finish(mpiexec, tmp_path):
    """As when a node loses power, or srun without -K has lost a rank: no launcher ends the job for us."""
    sabotage(tmp_path, "signal_once(signal.SIGSTOP)")

    result = mpiexec([*CASES, "--gdr-timeout=20"], 3)

    assert (result.status, result.report["complete"]) == (75, False), result
    assert findings(result) == [("sim-node1", "rank-unfinished", None)]
    assert "rank 1 gave no sign of life for 20 s; it had run 4 of 7 cases" in evidence(result, "rank-unfinished")[0]
    assert outcomes(result) == {"sim-node0": {"passed"}, "sim-node2": {"passed"}}


def test_a_rank_that_cannot_start_its_cases_is_named(mpiexec):
    result = mpiexec(CASES, [[], [], ["no-such-file.py"]])

    assert (result.status, findings(result)) == (75, [("sim-node2", "rank-unfinished", None)]), result
    assert outcomes(result) == {"sim-node0": {"passed"}, "sim-node1": {"passed"}}


@pytest.mark.parametrize(
    ("ranks", "complaint"),
    [
        ([[], ["--gdr-level=quick"]], "--gdr-level is standard on rank 0 (sim-node0) and quick on rank 1 (sim-node1)"),
        ([[], ["-k", "not driver"]], "only one has conformance/test_rack.py::test_the_nodes_have_one_driver"),
        ([["--gdr-policy=absent.toml"], []], "absent.toml"),
    ],
    ids=["options", "cases", "policy"],
)
def test_ranks_that_cannot_agree_do_not_start(mpiexec, ranks, complaint):
    result = mpiexec(CASES, ranks)

    assert (result.status, result.output.count(complaint), result.report["complete"]) == (4, 1, False), result


def test_a_world_that_is_not_the_launchers_is_refused(mpiexec):
    """Under plain srun, each rank would be a world of its own, and pass."""
    as_srun = "env", "-i", *(f"{name}={os.environ.get(name, '')}" for name in ("HOME", "PATH", "LD_LIBRARY_PATH"))

    result = mpiexec(CASES, 1, before=(*as_srun, "UCX_TLS=self,sm", "SLURM_PROCID=0", "SLURM_NTASKS=2"))

    assert result.status == 4, result
    assert "rank 0 of 2 (SLURM_NTASKS)" in result.output and "--mpi=pmi2" in result.output
