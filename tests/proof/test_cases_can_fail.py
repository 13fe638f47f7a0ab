"""Each fault fails the run, and each case is failed by a fault."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_gdrcopy.sim.faults import FAULTS

from ..running import PYTEST, run, run_suite
from .expectations import AIMS, CAUSES

pytestmark = pytest.mark.xdist_group("proof")

EVERYTHING = "--gdr-level=extended", "--gdr-allow-unsafe", "--gdr-capacity", "--gdr-consumers=all"


def without_target(case):
    return re.sub(r"gpu0-(force-pcie|[^-\]]+)-?", "", case)


def collect(folder, *arguments):
    lines = run(folder, *PYTEST, "--gdr-sim=persistent", "--collect-only", "-q", *arguments).output.splitlines()
    return {without_target(line) for line in lines if "::" in line}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folders = {row: tmp_path_factory.mktemp("fault") for row in AIMS}

    def plant(row):
        fault, flavor, words = row
        patience = 0.5 if fault == "copy-hangs" else 60
        options = f"--gdr-sim={flavor}", f"--gdr-fault={fault}", "--gdr-gpu=0", f"--gdr-timeout={patience}"
        return run_suite(folders[row], *options, *EVERYTHING, "--tb=line", "-k", " or ".join(words.split()))

    with ThreadPoolExecutor(3) as pool:
        return dict(zip(AIMS, pool.map(plant, AIMS), strict=True))


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    cases = collect(tmp_path_factory.mktemp("collect"))
    return {case for case in cases if not re.search("test_consumers|only_once|another_pin\\[", case)}


def test_every_fault_is_tried():
    assert {fault for faults, _, _ in AIMS for fault in faults.split(",")} | CAUSES.keys() == FAULTS.keys()


@pytest.mark.parametrize("row", AIMS, ids=lambda row: f"{row[0]}-on-{row[1]}")
def test_a_fault_fails_a_case_that_runs_by_default(runs, standard, row):
    result = runs[row]
    assert (result.status, result.report["verdict"]) == (1, "fail"), result
    assert standard & set(map(without_target, result.cases("failed"))), result


def test_each_case_is_failed_by_a_fault(runs, tmp_path):
    failed = {without_target(case) for result in runs.values() for case in result.cases("failed")}
    # No release is free of the defect that this one shows, so its failure is tolerated.
    failed |= {without_target(case) for result in runs.values() for case in result.cases("tolerated")}
    everything = collect(tmp_path, *EVERYTHING)
    assert len(everything) > 150
    assert sorted(everything - failed) == []
