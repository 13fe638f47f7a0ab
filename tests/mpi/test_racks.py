"""Simulated racks under a real mpiexec: healthy, and with each fault."""

from collections import Counter

import pytest

from pytest_gdrcopy.results.rack import KINDS

from .conftest import evidence, findings, outcomes

NODES = [f"sim-node{number}" for number in range(4)]
CASES = "--gdr-sim=fabric", "conformance/test_rack.py"
MATRIX = "--gdr-sim=fabric", "--gdr-bench", "--gdr-bench-time=0.00002", "conformance/test_bench_rack.py"
MEMCPY = *MATRIX, "-k", "memcpy"


def test_a_healthy_rack_passes_with_one_report(mpiexec, tmp_path):
    result = mpiexec(["--gdr-sim=fabric", "--gdr-level=quick"])

    report = result.report
    assert (result.status, report["verdict"], report["scope"]["partial"]) == (0, "pass", False), result
    assert [node["name"] for node in (report["node"], *report["other_nodes"])] == NODES
    assert outcomes(result) == {node: {"passed"} for node in NODES}
    assert len(set(Counter(case["node"] for case in report["cases"]).values())) == 1
    assert result.output.count("verdict:") == result.output.count("test session starts") == 1
    assert all(node in (tmp_path / "out/report.html").read_text() for node in NODES)


def test_the_matrix_has_every_pair_and_meets_a_policy_that_only_rank_0_has(mpiexec, tmp_path):
    (tmp_path / "rack.toml").write_text('[[limit]]\nmeasurement = "rack_*"\nmin_bandwidth = "100 GiB/s"\n')
    ranks = [["--gdr-policy=rack.toml"], ["--gdr-policy=not-on-this-node.toml"]]

    result = mpiexec(MATRIX, ranks)

    assert result.status == 0, result
    figures = Counter(row["name"] for row in result.report["measurements"])
    expected = dict.fromkeys(KINDS, 8) | dict.fromkeys(KINDS[:4], 8 * 7)
    for method in "memcpy", "kernel_128bit_512":
        assert {kind: figures[f"rack_{kind}_{method}"] for kind in KINDS} == expected
    across = {(row["node"], row["peer_node"]) for row in result.report["measurements"] if row["peer_node"]}
    assert across == {("sim-node0", "sim-node1"), ("sim-node1", "sim-node0")}
    assert {rule["node"] for rule in result.report["rules"] if "limit[rack_*]" in rule["id"]} == set(NODES[:2])
    assert all("59 rounds" in case["message"] for case in result.report["cases"])  # 8 N - 5
    assert "rack_bisection_memcpy" in result.output


def test_a_baseline_finds_what_has_slowed(mpiexec, tmp_path):
    options = [*MEMCPY, "--gdr-gpu=2"]
    assert mpiexec(options, 2).status == 0
    (tmp_path / "out").rename(tmp_path / "before")

    result = mpiexec([*options, "--gdr-baseline=before/report.json", "--gdr-fault=rack-slow-gpu"], 2)

    # With one pair there is nothing to compare it with but the baseline.
    assert (result.status, findings(result)) == (1, []), result
    assert "baseline::rack_write_memcpy" in [r["id"] for r in result.report["rules"] if r["outcome"] == "failed"]


def test_a_node_that_differs_from_its_rack_is_named_and_left_out(mpiexec):
    seen = {
        "rack-other-channel": "it has channel1; 3 of the job's 4 nodes have channel0",
        "rack-other-clique": "gpu0, gpu1, gpu2, gpu3: clique 8",
        "rack-other-driver": "it has 580.1.0",
        "rack-other-node-list": "it lacks 192.0.2.2, it adds 192.0.2.3",
    }

    result = mpiexec([*CASES, f"--gdr-fault={','.join(seen)}"])

    assert (result.status, findings(result)) == (1, [("sim-node1", code, None) for code in seen]), result
    assert all(text in evidence(result, code)[0] for code, text in seen.items())
    assert outcomes(result) == {node: {"passed"} for node in NODES} | {"sim-node1": {"failed", "blocked"}}


def test_a_node_whose_only_partner_is_down_does_not_pass(mpiexec):
    result = mpiexec([*CASES, "--gdr-fault=rack-daemon-down"], 2)

    assert findings(result) == [("sim-node0", "rack-no-partner", None), ("sim-node1", "imex-daemon-not-ready", None)]
    assert (result.status, outcomes(result, "other_nodes")) == (
        1,
        {"sim-node0": {"blocked"}, "sim-node1": {"blocked"}},
    ), result


@pytest.mark.parametrize(
    ("fault", "code", "seen"),
    [
        ("rack-unreachable", "rack-import-fails", "all GPUs of sim-node1"),
        ("rack-wrong-data", "rack-wrong-data", "sim-node1 gpu2, in 8 of the job's 96 pairs"),
    ],
)
def test_a_fault_gives_one_finding_on_its_node_and_the_others_pass(mpiexec, fault, code, seen):
    result = mpiexec([*CASES, f"--gdr-fault={fault}"], 3)

    assert (result.status, findings(result)) == (1, [("sim-node1", code, None)]), result
    assert seen in evidence(result, code)[0]
    assert all(outcomes(result)[node] == {"passed"} for node in ("sim-node0", "sim-node2"))
    assert result.junit.findall(".//failure")


@pytest.mark.parametrize(
    ("fault", "case", "code"),
    [
        ("import-holds-nothing", "outlives", "rack-import-lost"),
        ("import-is-a-copy", "cpu_write", "rack-cpu-write-lost"),
    ],
)
def test_a_fault_of_every_driver_fails_its_case_on_every_node(mpiexec, fault, case, code):
    result = mpiexec([*CASES, f"--gdr-fault={fault}", "-k", case], 2)

    assert (result.status, findings(result)) == (1, [(node, code, None) for node in NODES[:2]]), result


@pytest.mark.parametrize(
    ("fault", "blamed"),
    [
        ("rack-slow-link", ("sim-node0", "rack-slow-link", 3)),
        ("rack-slow-gpu", ("sim-node1", "rack-slow-gpu", 2)),
        ("rack-slow-node", ("sim-node1", "rack-slow-node", None)),
        ("rack-wrong-data", ("sim-node1", "rack-wrong-data", None)),
    ],
)
def test_the_matrix_tells_a_link_from_a_gpu_and_a_node(mpiexec, fault, blamed):
    result = mpiexec([*MEMCPY, f"--gdr-fault={fault}"], 2)

    assert (result.status, findings(result)) == (1, [blamed]), result
