import errno
import subprocess

import pytest

from pytest_gdrcopy.node.probe.imex import CONFIG, SERVICE_OVERRIDE
from pytest_gdrcopy.results.fabric import can_use_fabric, fabric_problems
from pytest_gdrcopy.results.facts import IMEX_NODE_LIST

from .imex_answers import domain
from .staging import answering, codes, examined, finding, raising, replacing
from .test_every_code import fabric_info

NO_DAEMON = 1, "Query Status returned error code: 14"


def problems(flavor="fabric", **staged):
    node = examined(flavor, settings={"imex_domain": True}, **staged)
    return {problem.code: problem.evidence for problem in fabric_problems(node.facts)}


@pytest.mark.parametrize("fault", ["imex-no-channel", "imex-daemon-not-ready", "fabric-not-ready", "fabric-unhealthy"])
def test_a_fabric_that_nobody_asked_for_fails_nothing(fault):
    node = examined("fabric", fault)
    assert fault in codes(node) and codes(node, "error", "inconclusive") == []


@pytest.mark.parametrize(
    ("staged", "errors"),
    [
        ({"flavor": "fabric", "fault": "fabric-not-ready"}, {"fabric-not-ready"}),
        ({"flavor": "fabric", "fault": "imex-daemon-not-ready"}, {"imex-daemon-not-ready"}),
        ({"flavor": "pod", "gpus": 1, "mig": True, "change": fabric_info(state=1)}, set()),
        ({"flavor": "pod"}, set()),
        ({"flavor": "persistent"}, set()),
    ],
)
def test_under_mpi_a_fabric_that_is_meant_to_work_must(staged, errors):
    assert set(codes(examined(settings={"mpi": True}, **staged), "error")) == errors


def test_a_pod_can_use_the_fabric_only_with_a_claim():
    without, claimed = examined("pod"), examined("pod-with-claim")
    assert [can_use_fabric(node.facts, node.facts.gpus[0]) for node in (without, claimed)] == [False, True]
    assert finding(without, "imex-no-channel").severity == "info"
    assert "ComputeDomain" in finding(without, "imex-no-channel").remedy


def test_a_daemon_that_runs_elsewhere_is_not_missed():
    assert problems("pod-with-claim") == problems("pod-with-claim", change=answering({"-q": NO_DAEMON})) == {}
    assert problems(files={SERVICE_OVERRIDE: ""}, change=answering({"-q": NO_DAEMON})) == {}


@pytest.mark.parametrize(
    ("answers", "code", "evidence"),
    [
        ({}, "imex-status-unreadable", "No such file"),
        ({"-q": subprocess.TimeoutExpired("", 5)}, "imex-status-unreadable", "no answer in 5 s"),
        ({"-q": NO_DAEMON}, "imex-daemon-not-ready", "does not answer: `nvidia-imex-ctl -q` exited with status 1"),
        ({"-q": (1, "READY")}, "imex-daemon-not-ready", "exited with status 1"),
        ({"-q": "READY", "-j": domain("DOWN", "UNAVAILABLE", "INVALID")}, "imex-domain-down", "0 of 1 peers"),
        (
            {"-q": "READY", "-j": domain(version="580.0.1", connection="ANY_WORD")},
            "imex-versions-differ",
            "this node has 580.0.0; 192.0.2.2 has 580.0.1",
        ),
    ],
)
def test_what_the_daemon_says(answers, code, evidence):
    ((found, text),) = problems(change=answering(answers)).items()
    assert found == code and evidence in text


def test_unused_slots_and_generated_names_are_no_problem():
    answer = domain("DEGRADED", "UNAVAILABLE", "INVALID", hosts=("daemon-0000", "daemon-0001"))
    assert problems(change=answering({"-q": "READY", "-j": answer})) == {}


def test_the_node_list_is_read_where_the_config_puts_it():
    config = "# IMEX_NODE_CONFIG_FILE=/old\nIMEX_NODE_CONFIG_FILE = /srv/rack.cfg\n"
    found = problems(files={CONFIG: config, "/srv/rack.cfg": "192.0.2.8\n192.0.2.9\n"})
    assert found == {"imex-node-list": "no address in /srv/rack.cfg is this node's"}


@pytest.mark.parametrize("text", ["# rack 1\r\n192.0.2.1 \r\n\r\n192.0.2.2  # spare\r\n", "tray-a\ntray-b\n"])
def test_a_node_list_with_comments_or_aliases(text):
    assert problems(files={IMEX_NODE_LIST: text}) == {}


def test_a_channel_must_open():
    denied = replacing("try_device", raising(OSError(errno.EPERM, "Operation not permitted")))
    assert problems(change=denied) == {"imex-no-channel": "channel0 cannot be opened: Operation not permitted"}


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (0x1AA, {}),
        (0x1A9, {"fabric-limited": "its fabric is limited; its bandwidth is degraded"}),
        (0x19A, {"fabric-unhealthy": "its fabric is unhealthy; a route is unhealthy"}),
        (0x4AA, {"fabric-unhealthy": "its fabric is unhealthy; its configuration has no partition"}),
    ],
)
def test_a_driver_with_only_the_health_mask(mask, expected):
    assert problems(change=fabric_info(healthSummary=0, healthMask=mask)) == expected


def test_a_failed_registration_names_its_status():
    assert problems(change=fabric_info(status=10)) == {
        "fabric-not-ready": "registration is complete, with NVML_ERROR_TIMEOUT (10)"
    }
