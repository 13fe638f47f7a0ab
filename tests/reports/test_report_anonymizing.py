import pytest

from pytest_gdrcopy.reports.publish import write_placeholder, write_report
from pytest_gdrcopy.reports.storage.anonymizing import anonymized
from pytest_gdrcopy.reports.storage.loading import load_report

from . import builders as b

UUID = "1b2c3d4e-0000-1111-2222-333344445555"
CLUSTER = "99999999-aaaa-bbbb-cccc-ddddeeeeffff"
SECRETS = ["dgx17", "corp.example", "1652923004711", UUID, CLUSTER, "10.4.0.7", "rack-peer", "fd00::17", "golden"]


def secret_report():
    facts = b.node("dgx17", 2, hostname="dgx17.corp.example", imex={"node_list": ["10.4.0.7", "rack-peer"]})
    fabric = {"state": "complete", "cluster_uuid": CLUSTER, "health": None}
    facts["gpus"][0] |= {"serial": "1652923004711", "uuid": f"GPU-{UUID}", "fabric": fabric}
    facts["imex"] |= {"channels": [0], "daemon": "READY", "domain": None}
    text = f"DGX17.corp.example, /out/dgx17_1: 1652923004711 {UUID} 10.4.0.7:50000 rack-peer fd00::17 golden"
    facts["problems"] = [{"step": "imex", "message": text}]
    report = b.busy_report(facts, text="plain")
    for key, fields in {"cases": ("message", "details"), "findings": ("title", "evidence", "remedy")}.items():
        for row in report[key]:
            row |= dict.fromkeys(fields, text)
    report["cases"][0]["id"] = "test_mine.py::test_host[dgx17]"
    report["baseline_measurements"] = [row | {"node": "golden"} for row in report["baseline_measurements"]]
    return report | {"command": f"pytest --gdr-report=/out/dgx17 # {text}", "reason": text}


@pytest.mark.parametrize("write", [write_report, write_placeholder])
def test_no_file_names_the_machine(tmp_path, write):
    write(secret_report(), tmp_path / "plain")
    assert all(secret in (tmp_path / "plain" / "report.json").read_text() for secret in SECRETS)

    write(secret_report(), tmp_path / "hidden", anonymize=True)

    for file in (tmp_path / "hidden").iterdir():
        assert [secret for secret in SECRETS if secret in file.read_text().lower()] == [], file.name
    assert {case["node"] for case in load_report(tmp_path / "hidden")["cases"]} == {"node-1"}


def test_the_simulated_label_survives():
    rules = [b.rule(message="SIMULATED: 8 compared")]
    report = b.report(b.node("sim-persistent", simulated=True, hostname="simulated"), rules=rules)
    assert anonymized(report)["rules"] == report["rules"]


def test_the_original_is_untouched():
    report = secret_report()
    anonymized(report)
    assert report == secret_report()


@pytest.mark.parametrize("host", ["gpu0", "pass", "gdrdrv", "test", "a", "node-1"])
def test_a_host_with_a_common_name_spoils_nothing_else(host):
    report = anonymized(b.report(b.node(host)))
    assert report["cases"] == b.report(b.node("node-1"))["cases"]
    assert (report["verdict"], report["reason"]) == ("pass", "1 case passed")
    assert report["node"]["flavors"] == [b.flavor()]


def test_nodes_stay_apart_and_a_simulated_one_keeps_its_flavor():
    others = [b.node("gpu10"), b.node("sim-persistent", simulated=True, hostname="laptop")]
    case = b.case("failed", node="gpu10", message="gpu1, gpu10, laptop")
    report = anonymized(b.report(b.node("gpu1"), other_nodes=others, cases=[case]))
    assert [node["name"] for node in report["other_nodes"]] == ["node-2", "sim-persistent"]
    assert report["cases"][0]["node"] == "node-2"
    assert report["cases"][0]["message"] == "node-1, node-2, sim-persistent"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("--tx ssh=root@alias//python=python3 -q", "--tx ssh=[hidden]//python=python3 -q"),
        ("--tx ssh=alias --tx ssh=other -k 'a or b'", "--tx ssh=[hidden] --tx ssh=[hidden] -k 'a or b'"),
        ("--tx 'ssh=-p 2222 alias' -q", "--tx 'ssh=[hidden]' -q"),
    ],
)
def test_ssh_targets_leave_the_command(given, kept):
    assert anonymized(b.report(command=given))["command"] == kept
