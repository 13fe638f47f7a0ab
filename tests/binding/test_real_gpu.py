"""These run wherever there is a GPU, with or without GDRCopy."""

from pathlib import Path

import pytest

from ..running import has_gpu, run_suite

pytestmark = pytest.mark.skipif(not has_gpu(), reason="needs a GPU")


def test_the_cuda_layer(tmp_path):
    cases = str(Path(__file__).with_name("check_cuda.py"))
    result = run_suite(tmp_path, "-p", "no:cacheprovider", "--gdr-gpu=0", cases)
    assert not result.report["simulated"]
    assert not result.cases("failed") + result.cases("blocked"), result
    assert len(result.cases("passed")) > 30


def test_without_gdrcopy_the_run_fails_and_the_rest_is_still_checked(tmp_path):
    result = run_suite(tmp_path, "--gdr-gpu=0", "--gdr-bench", "--gdr-library=/nowhere/libgdrapi.so.2")
    assert (result.status, result.codes("error"), result.cases("failed")) == (1, ["library-missing"], []), result
    assert any("test_cumemcpy_carries_data" in case for case in result.cases("passed"))
    measured = {measurement["name"] for measurement in result.report["measurements"]}
    assert measured >= {"cuMemcpy_H2D", "cuMemcpy_D2H", "ping_pong_host", "peer_write_memcpy"}
