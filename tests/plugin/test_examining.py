"""The node is examined while pytest collects, and no hook or test sees less of it for that."""

import psutil
import pytest

from ..running import run_suite

SIM = "--gdr-sim=two-sockets"
# No context can be made until `test_it.py` has been imported.
WAITING = """
import time
from pathlib import Path
from pytest_gdrcopy.sim.contexts import CostlyContexts

retain = CostlyContexts.cuDevicePrimaryCtxRetain

def after_the_import(self, device):
    while not Path("imported").exists(): time.sleep(0.01)
    return retain(self, device)

CostlyContexts.cuDevicePrimaryCtxRetain = after_the_import

def pytest_collection_modifyitems(items):
    targets = [item.callspec.params["gdr_target"] for item in items]
    Path("seen").write_text(" ".join({t.flavor.mapping_mode for t in targets if t.gpu.free_memory}))
"""
TEST = """
open("imported", "w").close()

def test_it(gdr, gdr_target):
    assert gdr_target.gpu in gdr_target.node.gpus and gdr_target.gpu.free_memory
    assert gdr_target.flavor.mapping_mode == "persistent"
"""


@pytest.mark.parametrize("gpus", ["0", "0,1"])
def test_collection_does_not_wait_for_a_context(tmp_path, gpus):
    (tmp_path / "conftest.py").write_text(WAITING)
    (tmp_path / "test_it.py").write_text(TEST)
    result = run_suite(tmp_path, SIM, f"--gdr-gpu={gpus}", "test_it.py")
    assert (result.status, len(result.cases("passed"))) == (0, len(gpus.split(","))), result
    assert (tmp_path / "seen").read_text() == "persistent"


EARLY_HOOKS = {
    "itemcollected": "def pytest_itemcollected(item): look([item])",
    "collectreport": "def pytest_collectreport(report): look(i for i in report.result if isinstance(i, pytest.Item))",
    "outermost-modifyitems": "@pytest.hookimpl(wrapper=True, tryfirst=True)\n"
    "def pytest_collection_modifyitems(items):\n    look(items)\n    return (yield)",
}
LOOKING = """
import pickle, pytest

def look(items):
    for target in [item.callspec.params["gdr_target"] for item in items]:
        print(target.flavor.mapping_mode, bool(target.room), file=open("early", "a"), flush=True)
        assert pickle.loads(pickle.dumps(target)).id == target.id
"""


@pytest.mark.parametrize("hook", EARLY_HOOKS)
def test_a_hook_that_looks_at_a_target_early_sees_the_whole_facts(tmp_path, hook):
    (tmp_path / "conftest.py").write_text(WAITING)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/conftest.py").write_text(LOOKING + EARLY_HOOKS[hook])
    (tmp_path / "sub/test_it.py").write_text(TEST)
    result = run_suite(tmp_path, SIM, ".")
    assert (result.status, (tmp_path / "early").read_text()) == (0, "persistent True\n" * 2), result


def test_a_slow_start_of_cuda_is_not_blamed_on_gdr_open(tmp_path):
    """On dma-buf, gdr_open starts CUDA if nothing has, and each GPU of several is tried in a new process."""
    (tmp_path / "conftest.py").write_text(
        "from dataclasses import replace\n"
        "from pytest_gdrcopy.node.probe.steps import NodeProbe\n"
        "from pytest_gdrcopy.sim import cuda, flavors\n"
        "from types import SimpleNamespace\n"
        "import time\n"
        "flavors.FLAVORS['dmabuf'] = replace(flavors.FLAVORS['dmabuf'], gpus=2)\n"
        "def trial(self, usual=NodeProbe.trial):\n"
        "    cuda.time = SimpleNamespace(sleep=lambda _: (open('slow', 'w').close(), time.sleep(11)))\n"
        "    usual(self)\n"
        "NodeProbe.trial = trial\n"
    )
    (tmp_path / "test_it.py").write_text("def test_it(gdr): pass\n")
    result = run_suite(tmp_path, "--gdr-sim=dmabuf", "--gdr-timeout=10", "test_it.py")
    assert (result.status, len(result.cases("passed")), (tmp_path / "slow").exists()) == (0, 2, True), result


def test_a_required_nccl_is_examined_before_any_test_is_imported(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "from pytest_gdrcopy.node.consumers.scan import ConsumerScan\n"
        "ConsumerScan.finish = lambda *_: open('scanned', 'w').close()\n"
    )
    (tmp_path / "test_it.py").write_text("open('scanned').close()\ndef test_it(gdr): pass\n")
    assert len(run_suite(tmp_path, SIM, "--gdr-consumers=nccl", "test_it.py").cases("passed")) == 2


def test_a_collection_that_stops_early_still_reports_what_is_wrong_with_the_node(tmp_path):
    for name in "test_a.py", "test_b.py":
        (tmp_path / name).write_text("import absent\n")
    result = run_suite(tmp_path, SIM, "--gdr-fault=all-ones", "-x", "test_a.py", "test_b.py")
    assert (result.report["verdict"], set(result.codes("error"))) == ("fail", {"data-corruption"}), result


def test_an_interrupted_collection_is_no_pass_and_leaves_no_probe(tmp_path):
    (tmp_path / "conftest.py").write_text(WAITING)
    (tmp_path / "test_it.py").write_text(
        "import psutil\nprint(*(p.pid for p in psutil.Process().children()), file=open('pids', 'w'), flush=True)\n"
        "raise KeyboardInterrupt\n"
    )
    result = run_suite(tmp_path, SIM, "test_it.py")
    assert (result.status, result.report["verdict"]) == (2, "inconclusive"), result
    probes = (tmp_path / "pids").read_text().split()
    assert len(probes) == 2 and not any(psutil.pid_exists(int(pid)) for pid in probes)


def test_an_interrupted_collection_reports_what_the_probe_has_found(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import psutil, time\n"
        "while any(p.status() != 'zombie' for p in psutil.Process().children()): time.sleep(0.01)\n"
        "raise KeyboardInterrupt\n"
    )
    result = run_suite(tmp_path, SIM, "--gdr-fault=all-ones", "test_it.py")
    assert (result.status, set(result.codes("error"))) == (1, {"data-corruption"}), result


@pytest.mark.parametrize(("options", "times"), [([], 1), (["-n2"], 1), (["-q"], 0), (["--no-header"], 0)])
def test_the_node_is_described_wherever_pytest_has_a_header(tmp_path, options, times):
    result = run_suite(tmp_path, SIM, "conformance/test_connection.py", "--gdr-level=quick", *options)
    assert (result.status, result.output.count("libgdrapi 2.6, persistent mappings")) == (0, times), result
