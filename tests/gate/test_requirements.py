import pytest

from pytest_gdrcopy.results.verdict import judge_node, judge_report

from ..reports.builders import CLAIM, case, consumer, finding, flavor, node, report

pytestmark = pytest.mark.usefixtures("made_up_codes")

BOTH = [flavor(), flavor("dmabuf", backend="dmabuf", mapping_mode="traditional")]
IMEX = {"channels": [0], "daemon": "READY", "daemon_error": None, "domain": "DEGRADED"}
JOINED = {"state": "complete", "cluster_uuid": "c0ffee", "clique": 1, "health": None, "error": None}


def gdrdrv(version, release=None, loaded=True):
    return {"driver": {"loaded": loaded, "version": version, "release": release}}


@pytest.mark.parametrize(
    ("requirement", "facts", "expected"),
    [
        ("hardware = true", {}, "passed"),
        ("hardware = true", {"simulated": True}, "failed: the node is SIMULATED"),
        ('backend = "gdrdrv"', {}, "passed"),
        ('backend = "dmabuf"', {}, "failed: the run used gdrdrv; the policy requires dmabuf"),
        ('backend = "dmabuf"', {"flavors": BOTH}, "passed"),
        ('backend = "gdrdrv"', {"flavors": []}, "failed: no backend"),
        ('mapping_mode = "persistent"', {}, "passed"),
        ('mapping_mode = "persistent"', {"flavors": BOTH}, "failed"),
        ('mapping_mode = "persistent"\nbackend = "gdrdrv"', {"flavors": BOTH}, "passed"),
        ('mapping_mode = "persistent"', {"flavors": [flavor(mapping_mode=None)]}, "failed: gdrdrv has an unk"),
        ('mapping_mode = "persistent"', {"flavors": []}, "failed"),
        ("gpus = 2", {"gpu_count": 2}, "passed"),
        ("gpus = 2", {"gpu_count": 3}, "failed"),
        ("gpus = 8", {"visible_gpus": 8}, "failed: GPUs under test: 1 of 8 visible"),
        ("min_gpus = 2", {"gpu_count": 2}, "passed"),
        ("min_gpus = 2", {}, "failed"),
        ('library = ">=2.5"', {}, "passed"),
        ('library = ">=2.10"', {}, "failed: libgdrapi is 2.5"),
        ('library = ">=2.5.1"', {}, "failed: libgdrapi is 2.5.x"),
        ('library = ">=2"', {"library": None}, "failed: the version of libgdrapi could not be read"),
        ('nvidia_driver = ">=580.65.06,<590"', {}, "passed"),
        ('nvidia_driver = ">=580.100"', {}, "failed"),
        ('nvidia_driver = ">=1"', {"nvidia_driver": "N/A"}, "failed"),
        ('cuda = "==13.0"', {}, "passed"),
        ('cuda = "<13"', {}, "failed"),
        ('gdrdrv = ">=2.5.1"', gdrdrv("2.5", "2.5.1"), "passed"),
        ('gdrdrv = ">=2.5.1"', gdrdrv("2.5", "2.5"), "failed: gdrdrv is 2.5;"),
        ('gdrdrv = ">=2.5.1"', gdrdrv("2.5"), "failed: gdrdrv is 2.5.x, and its patch level is unknown"),
        ('gdrdrv = ">=2.5.2"', gdrdrv("2.5", "2.5.1"), "passed: gdrdrv is 2.5.1 or 2.5.2"),
        ('gdrdrv = ">=2.5.3"', gdrdrv("2.5", "2.5.1"), "failed"),
        ('gdrdrv = ">=2.5.1"', gdrdrv("2.6"), "passed"),
        ('gdrdrv = "!=2.5.7"', gdrdrv("2.5"), "failed"),
        ('gdrdrv = "<=2.5.7"', gdrdrv("2.5"), "failed"),
        ('gdrdrv = "==2.5.*"', gdrdrv("2.5"), "passed"),
        ('gdrdrv = ">=2"', gdrdrv("2.5", loaded=False), "failed"),
        ("fabric = true", {}, "failed: this node has no multi-node NVLink fabric"),
    ],
)
def test_a_fact_of_the_node(rules, requirement, facts, expected):
    assert rules(report(node(**facts)), f"[require]\n{requirement}")[-1].startswith(expected)


@pytest.mark.parametrize(
    ("imex", "fabric", "findings", "expected"),
    [
        ({}, {}, [], "passed"),
        ({}, {}, [finding("imex-asleep", "info"), finding("slow-link", "warning")], "passed"),
        ({}, {}, [finding("imex-asleep", "warning")], "failed: finding imex-asleep"),
        ({"channels": []}, {}, [], "failed: no IMEX channel"),
        ({"channels": None}, {}, [], "failed: the IMEX channels could not be read"),
        ({"daemon": None}, {}, [], "failed: the IMEX daemon's status could not be read"),
        ({"daemon": "WAITING"}, {}, [], "failed: the IMEX daemon is WAITING"),
        ({"domain": "DOWN"}, {}, [], "failed: the IMEX domain is DOWN"),
        ({}, {"state": "in progress"}, [], "failed: GPU 1: its fabric state is in progress"),
        ({}, {"cluster_uuid": None}, [], "failed: GPU 1: it belongs to no cluster"),
        ({}, {"health": "limited"}, [], "failed: GPU 1: its fabric is limited"),
        ({}, {"error": "timeout"}, [], "failed: GPU 1: its registration failed"),
        ({}, None, [], "failed: GPU 1: its fabric state could not be read"),
    ],
)
def test_the_fabric(rules, imex, fabric, findings, expected):
    facts = node(gpu_count=2, imex=IMEX | imex)
    facts["gpus"][0]["fabric"] = JOINED
    facts["gpus"][1]["fabric"] = None if fabric is None else JOINED | fabric

    [rule] = rules(report(facts, findings=findings), "require.fabric = true")
    assert rule.startswith(expected)


def test_consumers(gate, rules):
    policy = '[require]\nconsumers = ["ucx", "nccl", "nvshmem", "libfabric"]'
    rows = [consumer("ucx"), consumer("nccl", "fails", detail="no library"), consumer("nvshmem", "untested")]

    assert gate(policy).consumers == {"ucx", "nccl", "nvshmem", "libfabric"}
    assert rules(report(consumers=rows), policy) == [
        "passed: ucx works",
        "failed: nccl fails: no library",
        "failed: nvshmem was not tested",
        "failed: libfabric was not tested",
    ]


@pytest.mark.parametrize(
    ("pattern", "second", "expected"),
    [
        (CLAIM, "passed", "passed: 2 matched"),
        (CLAIM, "not_applicable", "failed: 1 of 2 must run"),
        (CLAIM, "blocked", "failed: 1 of 2 must run"),
        (f"{CLAIM}[gpu0-gdrdrv-vmm]", "blocked", "passed: 1 matched"),
        ("test_free_revokes_the_mapping[gpu1-*]", "passed", "passed: 1 matched"),
        ("conformance/test_invalidation.py", "passed", "passed: 2 matched"),
        ("*[gpu0]*", "passed", "failed: no case"),  # as a character class, this would match both
        ("test_free", "passed", "failed: no case"),
    ],
)
def test_cases_that_must_run(rules, pattern, second, expected):
    [rule] = rules(report(cases=[case(), case(second, gpu=1)]), f'require.cases = ["{pattern}"]')
    assert rule.startswith(expected)


@pytest.mark.parametrize(
    ("value", "severity", "verdict"),
    [
        ("true", "warning", "fail"),
        ("true", "info", "pass"),
        ('["slow-link"]', "warning", "fail"),
        ('["slow-link"]', "info", "fail"),
        ('["slow-*"]', "warning", "fail"),
        ('["old-firmware"]', "warning", "pass"),
    ],
)
def test_warnings_made_failures(rules, value, severity, verdict):
    run = report(findings=[finding("slow-link", severity)])
    rules(run, f"require.no_warnings = {value}")
    assert judge_report(run)[0] == verdict


def test_each_node_is_judged_on_its_own_rows(rules):
    run = report(node("a"), other_nodes=[node("b")], cases=[case(), case(node="b")], consumers=[consumer()])
    rules(run, 'require.consumers = "ucx"')

    assert [(rule["node"], rule["id"]) for rule in run["rules"]] == [(n, "policy::consumer[ucx]") for n in "ab"]
    assert [judge_node(run, name)[0] for name in "ab"] == ["pass", "fail"]


def test_with_no_files_there_are_no_rules(rules):
    assert rules(report()) == []
