"""A broken node gives one finding that names the cause, and never a pass."""

import pytest

from pytest_gdrcopy.sim.faults import FAULTS
from pytest_gdrcopy.sim.flavors import HEALTHY

from ..running import run_suite
from .expectations import CAUSES

SELECTIONS = {
    "worker-stuck": ["-k", "test_every_pair or test_unmap_removes", "--gdr-timeout=0.5"],
    "slow-link": ["--gdr-bench", "-k", "test_gpu_to_gpu and memcpy and write and gpu1"],
    "write-combining-lost": ["--gdr-bench", "-k", "test_gdr_copy", "--gdr-bench-sizes=128K"],
    "old-driver": [],
    "bar1-fills-up": ["-k", "fragmented"],
}


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_named(tmp_path, name):
    fault = FAULTS[name]
    flavor = next(flavor for flavor in HEALTHY if not fault.obstacle([flavor], benchmarks=True))
    selection = SELECTIONS.get(name, ["--gdr-level=quick", "-k", "gpu0"])

    result = run_suite(tmp_path, f"--gdr-sim={flavor}", f"--gdr-fault={name}", *selection)

    assert (result.status, result.report["verdict"]) == (
        {"fail": 1, "inconclusive": 75}[fault.spec.verdict],
        fault.spec.verdict,
    )
    assert CAUSES[name] in result.codes("error" if fault.spec.verdict == "fail" else "inconclusive"), result
    assert f"[{CAUSES[name]}]" in result.output and "remedy:" in result.output
    assert "Traceback" not in result.output and "simulated harm" not in result.output
    if name != "worker-stuck":
        assert result.cases("failed") == [], result
    if name not in ("worker-stuck", "old-driver"):
        assert set(result.codes("error", "inconclusive")) == {CAUSES[name]}
    if fault.spec.verdict == "fail":
        assert result.junit.findall(".//failure")
    assert all(case["blocked_by"] == CAUSES[name] for case in result.report["cases"] if case["outcome"] == "blocked")
