import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gdrcopy.node.probe.imex_status import parse_status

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
        (NEW_FORM.replace('2.1"', '2.9"'), (None, "DEGRADED")),
    ],
)
def test_only_this_nodes_entry_counts(output, expected):
    assert parse_status(output, OURS)[:2] == expected


@pytest.mark.parametrize("output", ["", "Failed to connect", NEW_FORM[:-9], "{}", '{"nodes": [1]}'])
def test_what_cannot_be_read_is_never_ready(output):
    with pytest.raises(ValueError, match="cannot read"):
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
        status = parse_status(output, OURS).own
    except ValueError:
        return
    assert status != "READY" or "READY" in output
