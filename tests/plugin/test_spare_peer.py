"""The peer that a case kills is started ahead, and changes no result."""

import pytest

from pytest_gdrcopy.sim.contexts import CONTEXT_LOG

from ..running import run_suite

KILL = "test_everything_comes_back_after_a_kill"
DATA = "test_the_last_write_wins"
WATCHED = """
import os, time, pytest

def contexts():
    return len(open(os.environ["GDRCOPY_SIM_CONTEXT_LOG"]).readlines())

@pytest.mark.gdr_data_only
def test_data(gpu):
    {data}

def test_between(gpu):
    assert contexts() == 3

def test_kill(_spare_peer, gpu):
    assert _spare_peer.context_size == 32 << 20
    free = gpu.free_memory()
    _spare_peer.take().kill()
    assert (contexts(), gpu.free_memory() - free) == (3, 32 << 20)
"""
GETS_A_NEW_PEER = """
def test_kill(_spare_peer, gpu):
    assert _spare_peer.context_size is None
    assert _spare_peer.take().gpu.free_memory()
"""


def run_counting(folder, *arguments):
    result = run_suite(folder, *arguments, **{CONTEXT_LOG: str(folder / "contexts")})
    return result, len((folder / "contexts").read_text().splitlines())


@pytest.mark.parametrize("data", ["while contexts() < 3: time.sleep(0.01)", "pass"], ids=["long", "short"])
def test_its_context_is_made_during_the_data_cases_and_no_other(tmp_path, data):
    (tmp_path / "test_it.py").write_text(WATCHED.format(data=data))
    result, _ = run_counting(tmp_path, "--gdr-sim=eight-gpus", "--gdr-gpu=0", "test_it.py")
    assert len(result.cases("passed")) == 3, result


@pytest.mark.parametrize("flavor", ["persistent", "dmabuf", "busy"])
def test_the_standard_level_costs_four_contexts(tmp_path, flavor):
    """The probe's, the worker's, the warm peer's and the spare's."""
    result, contexts = run_counting(tmp_path, f"--gdr-sim={flavor}")
    assert (result.status, contexts) == (0, 4), result


def test_none_is_started_if_no_case_will_use_it(tmp_path):
    result, contexts = run_counting(tmp_path, "--gdr-sim=persistent", "-k", DATA)
    assert (result.status, contexts) == (0, 2), result


def test_a_leak_shows_with_it_too(tmp_path):
    result, contexts = run_counting(
        tmp_path, "--gdr-sim=persistent", "--gdr-fault=kill-leaks", "-k", f"{DATA} or {KILL}"
    )
    assert (result.case(KILL)["outcome"], result.codes("error")) == ("failed", ["pins-leak"]), result
    assert contexts == 6, "the probe's, the worker's, the spare's, and one for each of three further attempts"


def test_one_that_dies_is_replaced(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os, pytest\n"
        "@pytest.mark.gdr_data_only\n"
        "def test_data(_spare_peer, gpu): os.kill(_spare_peer._peer.pid, 9)\n" + GETS_A_NEW_PEER
    )
    result = run_suite(tmp_path, "--gdr-sim=eight-gpus", "--gdr-gpu=0", "test_it.py")
    assert len(result.cases("passed")) == 2, result


def test_one_that_hangs_fails_no_other_case(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "import time\n"
        "from pytest_gdrcopy.isolation import peer\n"
        "def _make_context(gpu_session): time.sleep(300)\n"
        "peer._make_context = _make_context\n"
    )
    (tmp_path / "test_it.py").write_text(
        "import pytest, time\n"
        "@pytest.mark.gdr_data_only\n"
        "def test_data(gpu): pass\n"
        "def test_longer_than_half_its_limit(gpu): time.sleep(3.1)\n" + GETS_A_NEW_PEER
    )
    result = run_suite(tmp_path, "--gdr-sim=persistent", "--gdr-timeout=6", "test_it.py")
    assert len(result.cases("passed")) == 3, result
