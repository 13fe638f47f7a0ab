"""What release 0.1.0 offered still works. That release made the files in `v0.1.0`: never edit them."""

import json
from pathlib import Path

import pytest

from pytest_gdrcopy.results.codes import CODES
from pytest_gdrcopy.sim.faults import FAULTS
from pytest_gdrcopy.sim.flavors import FLAVORS

from ..running import PYTEST, run, run_suite
from . import surface

STORED = Path(__file__).with_name("v0.1.0")
EVERY_CASE = "--gdr-level=extended", "--gdr-capacity", "--gdr-bench", "--gdr-bench-kernels=all"
TODAY = {
    "public_names": lambda folder: surface.public_names(),
    "options": surface.options,
    "fixtures_and_markers": surface.fixtures_and_markers,
    "finding_codes": lambda folder: CODES,
    "faults": lambda folder: FAULTS,
    "flavors": lambda folder: FLAVORS,
    "test_ids": lambda folder: run(
        folder, *PYTEST, "--gdr-sim=persistent", *EVERY_CASE, "--collect-only", "-q"
    ).output.splitlines(),
}


def assert_keeps(new, old, where="$"):
    """Every stored value is still there; new keys may stand beside it."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_keeps(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_keeps(*pair, f"{where}[{index}]")
    else:
        assert new == old, where


@pytest.mark.parametrize("kind", TODAY)
def test_released_names_still_exist(kind, tmp_path):
    released = set((STORED / f"{kind}.txt").read_text().splitlines())
    assert sorted(released - set(TODAY[kind](tmp_path))) == []


def test_a_stored_report_opens_whole(tmp_path):
    result = run(tmp_path, "pytest-gdrcopy", "render", STORED / "report.json", "-o", "out")
    assert result.status == 0, result
    assert_keeps(result.report, json.loads((STORED / "report.json").read_text()))


def test_a_stored_policy_and_baseline_give_the_same_rules(tmp_path):
    benchmarks = "--gdr-bench", "--gdr-bench-sizes=64,128K", "--gdr-bench-time=0.01"
    gate = f"--gdr-policy={STORED / 'policy.toml'}", f"--gdr-baseline={STORED / 'report.json'}"
    result = run_suite(tmp_path, "--gdr-sim=persistent", "--gdr-level=quick", *benchmarks, *gate)
    assert result.status == 0, result
    stored = json.loads((STORED / "report.json").read_text())
    assert [(rule["id"], rule["outcome"]) for rule in result.report["rules"]] == [
        (rule["id"], rule["outcome"]) for rule in stored["rules"]
    ]


def test_a_stored_report_and_host_file_merge_as_they_did(tmp_path):
    arguments = STORED / "report.json", "-o", "fleet", "--expect", STORED / "hosts.txt"
    result = run(tmp_path, "pytest-gdrcopy", "merge", *arguments)
    new, old = (json.loads((folder / "fleet.json").read_text()) for folder in (tmp_path / "fleet", STORED))
    assert (result.status, new["verdict"], new["missing"]) == (1, "fail", ["gpu01", "gpu02"])
    assert new.keys() >= old.keys() and new["runs"][0].keys() >= old["runs"][0].keys()
    assert (new["runs"][0]["verdict"], new["runs"][0]["outcomes"]) == ("pass", old["runs"][0]["outcomes"])
