from ..running import run_suite

MAPPED_BY_A_FORK = """
from pytest_gdrcopy.isolation.process import run_forked

def test_unpin(gdr_pin):
    address = run_forked(lambda: gdr_pin.map().address)
    gdr_pin.unpin()
    assert f"\\n{address:x}-" not in open("/proc/self/maps").read()
"""


def test_a_mapping_that_another_process_made_is_not_revoked_in_ours(tmp_path):
    """Here, its address may be anything, such as a thread's stack."""
    (tmp_path / "test_mine.py").write_text(MAPPED_BY_A_FORK)
    faults = "--gdr-fault=foreign-ioctl-allowed,foreign-mmap-allowed"
    result = run_suite(tmp_path, "--gdr-sim=persistent", faults, "test_mine.py")
    assert (result.status, len(result.cases("passed"))) == (0, 2), result
