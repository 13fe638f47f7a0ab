"""The native guard catches the faults of its own accesses, and no others."""

import signal
import subprocess
import sys

import pytest

from pytest_gdrcopy import _native
from pytest_gdrcopy.hostmem import locate


def test_each_access_under_one_guard_has_its_own_outcome():
    word, statuses = bytearray(8), []
    good = locate(word)[0]
    _native.under_one_guard(lambda: statuses.extend(_native.move(good, at, 8, 8) for at in (8, good, 8)))
    assert statuses == [-signal.SIGSEGV, 0, -signal.SIGSEGV]


@pytest.mark.parametrize(
    "crash",
    [
        "under_one_guard(lambda: ctypes.string_at(8))",
        "under_one_guard(lambda: None); ctypes.string_at(8)",
        "try: under_one_guard(lambda: 1 / 0)\nfinally: ctypes.string_at(8)",
    ],
    ids=["inside", "after", "after-an-error"],
)
def test_any_other_fault_reaches_the_earlier_handler(crash, tmp_path):
    code = f"import ctypes\nfrom pytest_gdrcopy._native import under_one_guard\n{crash}"
    command = [sys.executable, "-X", "faulthandler", "-c", code]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == -signal.SIGSEGV
    assert "Fatal Python error: Segmentation fault" in result.stderr
