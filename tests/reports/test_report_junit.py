from xml.etree import ElementTree

import pytest

from pytest_gdrcopy.reports.junit.run import run_junit

from . import builders as b


def parse(report):
    return ElementTree.fromstring(run_junit(report))


def results(root):
    """Each testcase's name, and its failure, error or skip."""
    return {
        case.get("name"): next((child.tag for child in case if child.tag != "system-out"), "passed")
        for case in root.iter("testcase")
    }


def test_every_outcome_has_its_element_and_the_totals_agree():
    outcomes = ["passed", "failed", "not_applicable", "blocked", "tolerated", "waived"]
    rules = [b.rule(f"policy::{outcome}", outcome) for outcome in outcomes[:3]]
    root = parse(b.report(cases=[b.case(one, id=f"a/test_b.py::{one}") for one in outcomes], rules=rules))
    assert list(results(root).values()) == ["passed", "failure", *["skipped"] * 4, "passed", "failure", "skipped"]
    suite = root.find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["9", "2", "0", "5"]
    assert suite.find("testcase").get("classname") == "a.test_b"


def test_one_root_cause_is_one_failure_with_its_remedy():
    findings = [
        b.finding("driver-not-loaded"),
        b.finding("waived", waived="known"),
        b.finding("explains", case="some::case"),
        b.finding("warns", "warning"),
    ]
    root = parse(b.report(findings=findings, cases=[b.case("blocked", blocked_by="driver-not-loaded")]))
    assert [name for name, tag in results(root).items() if tag != "skipped"] == ["doctor::driver-not-loaded"]
    assert "modprobe gdrdrv" in root.find(".//failure").text
    assert root.find(".//skipped").get("message").startswith("blocked by driver-not-loaded")


@pytest.mark.parametrize(
    "changes",
    [
        {"complete": False},
        {"complete": False, "cases": [b.case("failed")]},
        {"cases": []},
        {"cases": [b.case("not_applicable")]},
        {"cases": [b.case(), b.case("blocked", gpu=1)]},
        {"findings": [b.finding("gpu-busy", "inconclusive")]},
        {"verdict": "fail", "reason": "a module could not be collected"},
        {"verdict": "inconclusive", "other_nodes": [b.node("node02")]},
    ],
)
def test_what_is_not_a_pass_is_not_green(changes):
    assert "error" in results(parse(b.report(**changes))).values()


def test_a_pass_is_green_even_where_nothing_applied_to_one_node():
    assert set(results(parse(b.report(other_nodes=[b.node("node02")]))).values()) == {"passed", "skipped"}


def test_names_are_unique_and_tell_nodes_apart():
    report = b.report(
        other_nodes=[b.node("node02")],
        cases=[b.case(id="t.py::a"), b.case(id="t.py::a", node="node02"), b.case("failed", id="t.py::a", node="lost")],
        findings=[b.finding("x", gpu=0), b.finding("x", gpu=1), b.finding("x", gpu=1)],
    )
    root = parse(report)
    assert [suite.get("name") for suite in root] == ["node01", "node02", "lost"]
    assert list(results(root)) == [
        *("doctor::x[gpu0] @node01", "doctor::x[gpu1] @node01", "doctor::x[gpu1] @node01 #2"),
        *("a @node01", "a @node02", "a @lost"),
    ]


def test_a_suite_tells_what_it_ran_on():
    suite = parse(b.report(b.node("sim-persistent", simulated=True))).find("testsuite")
    properties = {one.get("name"): one.get("value") for one in suite.iter("property")}
    assert suite.get("name") == "sim-persistent (SIMULATED)"
    assert properties.items() >= {"verdict": "pass", "simulated": "true", "version.gdrdrv": "2.5.1"}.items()
    assert properties["flavor.gdrdrv.mapping_mode"] == "persistent"


def test_endless_output_is_cut_in_the_middle():
    text = parse(b.report(cases=[b.case("failed", details=f"start{'x' * 10**6}end")])).find(".//failure").text
    assert len(text) < 100_000
    assert "start" in text
    assert text.endswith("end")
