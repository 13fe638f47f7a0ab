import mmap
from pathlib import Path

import pytest

from ..running import run_suite
from .observations import OBSERVED

FLAVORS = [
    "persistent",
    "traditional",
    "dmabuf",
    "2.5.2",
    "2.5.2-traditional",
    "2.4.4",
    "2.4.4-persistent",
    "2.4.1",
    "2.3.1",
    "skewed",
]


@pytest.mark.skipif(mmap.PAGESIZE != 4096, reason="the observations were made with 4 KiB pages")
def test_the_simulator_does_what_real_releases_do(tmp_path):
    checks = str(Path(__file__).with_name("check_observations.py"))
    result = run_suite(tmp_path, "-p", "no:cacheprovider", f"--gdr-sim={','.join(FLAVORS)}", checks)
    assert result.cases("failed") + result.cases("blocked") == [], result
    assert len(result.report["cases"]) == len(FLAVORS) * len(OBSERVED)
    for case in result.report["cases"]:
        absent_or_unsafe = "needs libgdrapi 2.5" in case["message"] or "can panic" in case["message"]
        assert case["outcome"] == "passed" or absent_or_unsafe
