"""The trials beside a kernel, in whole runs on the simulator."""

import itertools
import json

import pytest

from pytest_gdrcopy.base.units import MIB

from ..running import run_suite

CASES = "conformance/test_speed.py", "conformance/test_visibility.py", "conformance/test_words.py"


def test_the_quick_level_samples_each_kind_of_fault(tmp_path):
    faults = "slow-large-writes,slow-reads,late-writes,torn-words"
    result = run_suite(tmp_path, "--gdr-sim=persistent", "--gdr-level=quick", f"--gdr-fault={faults}", *CASES)
    assert sorted(result.codes("error")) == ["late-writes", "slow-copy-routine", "slow-reads", "torn-words"], result


def test_what_the_platform_does_to_a_plain_loop_too_is_a_warning(tmp_path):
    faults = "--gdr-fault=platform-reorders,platform-tears,link-trained-down"
    result = run_suite(tmp_path, "--gdr-sim=persistent", faults, *CASES)

    assert (result.status, result.cases("not_applicable")) == (0, []), result
    assert {"platform-reorders", "platform-tears", "pcie-link-slow"} <= set(result.codes("warning"))
    assert "the link above 0000:9e:00.0 is 8 GT/s x16, of 32 GT/s x16" in str(result.report["findings"])
    assert [link["gt_per_s"] for link in result.report["node"]["gpus"][0]["under_load"]["pcie_path"]] == [32, 8]
    counted = [case["message"] for case in result.report["cases"] if "did by a loop" in case["message"]]
    blind = [message for message in counted if "would not show" in message]
    assert len(counted) == 14 and len(blind) == 1
    assert "ran backwards" in blind[0]  # this platform holds both halves of the control's write, and sends them at once


def test_the_standard_level_leaves_out_no_busy_shape_and_no_kind_of_long_write(tmp_path):
    (tmp_path / "watching.py").write_text(
        "import json\n"
        "from pytest_gdrcopy.bench.litmus_kernel import LitmusKernel\n"
        "running = LitmusKernel.running\n"
        "def watched(self, launch):\n"
        "    with open('launches', 'a') as file:\n"
        "        print(json.dumps([launch.trial.kind.name, launch.busy, launch.shapes]), file=file)\n"
        "    return running(self, launch)\n"
        "LitmusKernel.running = watched\n"
    )
    cases = "small_write_arrives or order_of_data or read_after_a_flag or aligned_words"
    result = run_suite(tmp_path, "--gdr-sim=persistent", "-k", cases, "-p", "watching", PYTHONPATH=".")

    assert result.status == 0, result
    shapes = {}
    for kind, busy, own in map(json.loads, (tmp_path / "launches").read_text().splitlines()):
        shapes.setdefault((kind, busy), own)
    for kind in "WRITE_ORDER", "READ_ORDER", "WORD_WRITES", "WORD_READS":
        assert [size for size, *_ in shapes[kind, True]] == [size for size, *_ in shapes[kind, False]]
    long = [(offset % 64 == 0, size % 64 == 0) for size, offset, _ in shapes["ARRIVAL", False] if size >= MIB]
    assert {*long} == {*itertools.product((False, True), repeat=2)}


def test_a_worker_sets_the_litmus_kernel_up_once_and_frees_all_else_after_each_case(tmp_path):
    (tmp_path / "watching.py").write_text(
        "from pytest_gdrcopy.bench import litmus_kernel\n"
        "set_up, made = litmus_kernel._set_up, []\n"
        "def watched(gpu):\n"
        "    assert not made\n"
        "    made.extend([list(gpu.buffers), set_up(gpu)])\n"
        "    return made[1]\n"
        "litmus_kernel._set_up = watched\n"
        "def pytest_runtest_call():\n"
        "    if made:\n"
        "        assert made[0] and all(buffer.freed for buffer in made[0])\n"
        "        assert not any(buffer.freed for buffer in made[1][2])\n"
    )
    result = run_suite(tmp_path, "--gdr-sim=persistent", "-k", "aligned_words", "-p", "watching", PYTHONPATH=".")
    assert (result.status, len(result.cases("passed"))) == (0, 2), result


def test_the_litmus_kernel_is_set_up_anew_after_a_test_has_closed_the_device(tmp_path):
    (tmp_path / "closing.py").write_text("def pytest_runtest_call(item):\n    item.funcargs['gpu'].close()\n")
    result = run_suite(tmp_path, "--gdr-sim=persistent", "-k", "aligned_words", "-p", "closing", PYTHONPATH=".")
    assert (result.status, len(result.cases("passed"))) == (0, 2), result


def test_a_long_mapping_of_the_wrong_pages_is_not_blamed_for_late_or_torn_writes(tmp_path):
    cases = "small_write_arrives or aligned_words or reads_are_fast"
    result = run_suite(tmp_path, "--gdr-sim=persistent", "--gdr-fault=pages-out-of-order", "-k", cases)
    assert (set(result.codes("error")), result.cases("passed")) == ({"wrong-pages"}, []), result


def test_what_memcpy_may_do_on_a_cached_mapping_is_a_warning(tmp_path):
    result = run_suite(tmp_path, "--gdr-sim=coherent", "--gdr-fault=writes-twice", "-k", "arrives_once")
    assert (result.status, "platform-tears" in result.codes("warning")) == (0, True), result


def test_a_rare_stale_read_behind_the_librarys_own_fence_is_noted(tmp_path):
    (tmp_path / "weak.py").write_text(
        "from pytest_gdrcopy.bench.litmus_kernel import LitmusKernel\n"
        "count = LitmusKernel._count\n"
        "def one_stale(self, launch, rows, routes, *rest):\n"
        "    found = count(self, launch, rows, routes, *rest)\n"
        "    found[-1].wrong[launch.shapes[0]] += len(routes) > 2\n"
        "    return found\n"
        "LitmusKernel._count = one_stale\n"
    )
    case = "conformance/test_visibility.py::test_a_read_after_a_flag_shows_the_data"
    result = run_suite(tmp_path, "--gdr-sim=2.7", case, "-p", "weak", PYTHONPATH=".")
    assert (result.status, "weak-read-fence" in result.codes("info")) == (0, True), result


@pytest.mark.parametrize(("losses", "outcome"), [(3, "passed"), (4, "failed")])
def test_a_kernel_that_never_sees_the_mapping_is_no_busy_gpu(tmp_path, losses, outcome):
    (tmp_path / "losing.py").write_text(
        "from pytest_gdrcopy.native import _litmus\n"
        f"lost, trials = [(_litmus.GAVE_UP, 0, 0)] * {losses}, _litmus.trials\n"
        "_litmus.trials = lambda *arguments: lost.pop() if lost else trials(*arguments)\n"
    )
    case = "conformance/test_speed.py::test_a_small_write_arrives_promptly"
    result = run_suite(tmp_path, "--gdr-sim=persistent", "--gdr-level=quick", case, "-p", "losing", PYTHONPATH=".")
    assert result.case("test_a_small_write")["outcome"] == outcome, result


def test_a_torn_word_that_no_route_repeats_is_a_warning(tmp_path):
    (tmp_path / "tearing.py").write_text(
        "from pytest_gdrcopy.sim.litmus import Litmus\n"
        "burst, once = Litmus._burst, [True]\n"
        "def torn(self, *arguments):\n"
        "    return (yield from burst(self, *arguments)) or bool(once and once.pop())\n"
        "Litmus._burst = torn\n"
    )
    case = "conformance/test_words.py::test_aligned_words_stay_whole"
    result = run_suite(tmp_path, "--gdr-sim=persistent", case, "-k", "write", "-p", "tearing", PYTHONPATH=".")
    assert (result.status, "platform-tears" in result.codes("warning")) == (0, True), result
    assert "; 1 more did that neither repeated;" in result.case("test_aligned_words")["message"]
