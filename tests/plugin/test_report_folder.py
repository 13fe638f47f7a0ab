"""No run leaves an earlier pass in its report's folder, or overwrites another node's report."""

import fcntl
import json
import shutil

import pytest

from ..running import run_suite

ONE_CASE = "--gdr-sim=persistent", "conformance/test_data.py::test_the_last_write_wins"
pytestmark = pytest.mark.xdist_group("folder")


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    result = run_suite(tmp_path_factory.mktemp("passed"), *ONE_CASE)
    assert result.report["verdict"] == "pass", result
    return result.folder / "out"


@pytest.mark.parametrize(
    ("argument", "conftest"),
    [("--gdr-levle=quick", ""), ("-q", "import nothing_such"), ("-q", "import os; os.kill(os.getpid(), 9)")],
    ids=["mistyped-option", "conftest-error", "early-kill"],
)
def test_a_run_that_ends_early_leaves_no_pass(tmp_path, passed, argument, conftest):
    shutil.copytree(passed, tmp_path / "out")
    (tmp_path / "conftest.py").write_text(conftest)
    result = run_suite(tmp_path, *ONE_CASE, argument)
    assert result.status != 0
    assert (result.report["verdict"], result.report["complete"]) == ("inconclusive", False)
    assert "INCOMPLETE" in (tmp_path / "out/report.html").read_text()


def test_a_folder_that_another_run_holds_is_refused(tmp_path, passed):
    shutil.copytree(passed, tmp_path / "out")
    with (tmp_path / "out/.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        result = run_suite(tmp_path, *ONE_CASE)
    assert result.status == 4 and "another run is writing" in result.output, result
    assert result.report == json.loads((passed / "report.json").read_text())


def test_another_nodes_report_is_set_aside(tmp_path):
    fault = "--gdr-fault=write-loses-the-tail"
    first = run_suite(tmp_path, *ONE_CASE, fault, "--gdr-node-name=gpu1").report
    second = run_suite(tmp_path, *ONE_CASE, "--gdr-node-name=gpu2").report
    assert [(each["node"]["name"], each["verdict"]) for each in (first, second)] == [("gpu1", "fail"), ("gpu2", "pass")]
    assert json.loads((tmp_path / "out/gpu1/report.json").read_text()) == first


def test_the_folder_can_be_named_after_the_node(tmp_path):
    run_suite(tmp_path, "--gdr-report=all/{node}", "--gdr-level=wrong", SLURMD_NODENAME="n7")
    assert json.loads((tmp_path / "all/n7/report.json").read_text())["node"]["name"] == "n7"


def test_an_anonymous_failure_is_set_aside(tmp_path):
    first = run_suite(tmp_path, *ONE_CASE, "--gdr-fault=write-loses-the-tail", "--gdr-anonymize").report
    assert run_suite(tmp_path, *ONE_CASE, "--gdr-anonymize").report["verdict"] == "pass"
    assert [json.loads(file.read_text()) for file in tmp_path.glob("out/*/report.json")] == [first]


@pytest.mark.parametrize("listing", ["--fixtures", "--fixtures-per-test", "--markers"])
def test_a_listing_leaves_the_last_report_alone(tmp_path, passed, listing):
    shutil.copytree(passed, tmp_path / "out")
    result = run_suite(tmp_path, *ONE_CASE, listing)
    assert (result.status, result.report["verdict"]) == (0, "pass"), result
