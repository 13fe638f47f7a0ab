import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gdrcopy.node.diagnosis.fabric import diagnose_fabric
from pytest_gdrcopy.node.probe.imex import parse_status, read_imex
from pytest_gdrcopy.node.probe.reader import Reader
from pytest_gdrcopy.results.facts import IMEX_NODE_LIST, NodeFacts
from pytest_gdrcopy.sim.host import simulate

OURS = {"node1", "192.0.2.1"}
OLD_FORM = json.dumps(
    {
        "nodeStatus": [
            {"hostname": "node0", "message": "DOWN"},
            {"hostname": "NODE1.example", "nodeId": 1, "message": "READY"},
        ]
    }
)
NEW_FORM = json.dumps(
    {
        "status": "DEGRADED",
        "nodes": {"0": {"host": "192.0.2.10", "status": "DOWN"}, "1": {"host": "192.0.2.1", "status": "READY"}},
    }
)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("READY\n", ("READY", None)),
        (OLD_FORM, ("READY", None)),
        (f"connecting\r\n{OLD_FORM.replace('READY', 'WAITING')}\r\n{OLD_FORM}\r\n", ("READY", None)),
        (NEW_FORM, ("READY", "DEGRADED")),
        (NEW_FORM.replace("READY", "UNAVAILABLE"), ("UNAVAILABLE", "DEGRADED")),
    ],
)
def test_only_this_nodes_entry_counts(output, expected):
    assert parse_status(output, OURS) == expected


@pytest.mark.parametrize(
    "output", ["", "Failed to connect", NEW_FORM[:-9], "{}", '{"nodes": [1]}', NEW_FORM.replace('2.1"', '2.9"')]
)
def test_what_cannot_be_read_is_never_ready(output):
    with pytest.raises(ValueError, match=r"cannot read|not among"):
        parse_status(output, OURS)


KEYS = st.sampled_from(["status", "nodes", "nodeStatus", "host", "hostname", "message"])
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["node1", "DOWN"]),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(JSON.map(json.dumps) | st.text())
def test_any_output_gives_a_status_or_a_value_error(output):
    try:
        status, _ = parse_status(output, OURS)
    except ValueError:
        return
    assert status != "READY" or "READY" in output


def examine(answer, node_list=None):
    host, node = simulate("fabric", ())(), NodeFacts("node1")
    host.run = answer
    if node_list is not None:
        host._files[IMEX_NODE_LIST] = node_list
    node.imex = read_imex(Reader(host, node.unread), node, whole_domain=False)
    return node, [clue.code for clue in diagnose_fabric(node, required=True)]


def saying(text):
    return lambda command, timeout: subprocess.CompletedProcess(command, 0, text, "")


def test_silence_and_nonsense_are_findings():
    def never(command, timeout):
        raise subprocess.TimeoutExpired(command, timeout)

    assert examine(never)[1] == examine(saying("{{{"))[1] == ["imex-status-unreadable"]


def test_a_node_list_as_people_save_it():
    node, codes = examine(saying("READY"), "\ufeff# rack 1\r\n192.0.2.1 \r\n\r\n192.0.2.2  # spare\r\n")
    assert (node.imex.node_list, codes) == (["192.0.2.1", "192.0.2.2"], [])
    assert examine(saying("READY"), "192.0.2.1\n192.0.2.1\n")[1] == ["imex-node-list"]
