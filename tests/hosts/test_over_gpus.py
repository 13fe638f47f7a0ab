"""`-n`, which spreads a node's GPUs over xdist's workers."""

import re

import pytest

FEW = "-k", "test_pinning or test_fabric"


@pytest.mark.parametrize("flavor", ["two-sockets", "fabric"])
def test_the_outcomes_are_those_of_one_process(run, flavor):
    alone = run(f"--gdr-sim={flavor}", *FEW)
    spread = run(f"--gdr-sim={flavor}", *FEW, "-n2", "-v")

    assert alone.status == spread.status == 0
    assert spread.outcomes() == alone.outcomes()
    assert spread.report["findings"] == alone.report["findings"]
    stations = set(re.findall(r"(?m)^\[(gw\d)\].*\[(gpu\d)", spread.output))
    assert len(stations) == len(alone.report["node"]["gpus"]), "a GPU's cases were on two workers"
    assert {worker for worker, _ in stations} == {"gw0", "gw1"}


def test_a_broken_node_has_one_failure(run):
    result = run("--gdr-sim=two-sockets", "--gdr-fault=device-node-stale", *FEW, "-n2")

    assert result.status == 1
    assert [name for name, red in result.junit().items() if red] == ["doctor.doctor::device-node-stale"]
    assert "blocked" in result.outcomes().values()


def test_stopping_at_a_failure_is_a_failure_and_incomplete(run):
    result = run("--gdr-sim=two-sockets", "--gdr-fault=write-loses-the-tail", "-k", "test_data", "-n2", "-x")

    assert (result.status, result.report["verdict"], result.report["complete"]) == (1, "fail", False)


def test_cases_that_are_lost_with_a_worker_do_not_pass(run, tmp_path):
    (tmp_path / "test_own.py").write_text(
        "import os\nworker = os.getpid()\n"
        "def test_fine(gdr): pass\ndef test_crash(gdr): os.kill(worker, 9)\ndef test_never_run(gdr): assert False\n"
    )
    (tmp_path / "policy.toml").write_text('[[waiver]]\ncase = "test_crash"\nreason = "known"\nexpires = 2999-01-01\n')
    result = run("--gdr-sim=persistent", "--gdr-policy=policy.toml", "-n1", "--max-worker-restart=0", "test_own.py")

    assert (result.status, result.report["verdict"]) == (2, "inconclusive")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--tx popen", "--tx needs `--dist each`"),
        ("--dist each --tx popen -n2", "cannot go with -n"),
        ("--dist each -n2", "the same GPUs at once"),
        ("-n2 --gdr-bench", "would disturb the timings"),
    ],
)
def test_a_mix_that_would_mislead_is_refused(run, arguments, message):
    result = run("--gdr-sim=persistent", *arguments.split())

    assert (result.status, result.report["verdict"]) == (4, "inconclusive")
    assert message in result.output
