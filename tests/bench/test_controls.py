"""The plain loop is sound, and libgdrapi is blamed only where the node can show that it is at fault."""

import random

import pytest

from pytest_gdrcopy.bench import controls
from pytest_gdrcopy.bench.analysis import analyse
from pytest_gdrcopy.bench.cpus import at_once, usable_cpus
from pytest_gdrcopy.case.requirements import OWN_ENDS
from pytest_gdrcopy.native import _plain
from pytest_gdrcopy.native.hostmem import locate, page_aligned
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.facts import GpuFacts, LibraryFacts, NodeFacts
from pytest_gdrcopy.results.figures import WRITE
from pytest_gdrcopy.results.findings import Defect, Inconclusive
from pytest_gdrcopy.results.measurements import Measurement

from .given import controls_for


@pytest.mark.parametrize("flags", [_plain.FENCED, _plain.NARROW, _plain.IN_WORDS], ids=["wide", "narrow", "in-words"])
@pytest.mark.parametrize("writing", [True, False], ids=["write", "read"])
def test_a_plain_loop_moves_its_bytes_and_no_others(writing, flags):
    source = page_aligned(random.Random(0).randbytes(512))
    for size in range(200):
        for to_at, source_at in (0, 0), (1, 0), (0, 1), (8, 16), (16, 48), (36, 36), (63, 5):
            to = page_aligned(bytes(512))
            assert _plain.copy(locate(to)[0] + to_at, locate(source)[0] + source_at, size, writing, flags) == 0
            assert bytes(to) == (bytes(to_at) + source[source_at : source_at + size]).ljust(512, b"\0")


def test_no_thread_is_left_to_wait_for_one_that_has_no_cpu():
    started = []
    with pytest.raises(OSError):
        at_once([lambda: started.append(1)] * 2, [usable_cpus()[0], 1 << 16])
    assert not started


@pytest.mark.parametrize(
    ("rate", "other_processes", "outcome", "said"),
    [
        (30_000, 0, Defect, "slow$"),
        (30_000, None, Inconclusive, "cannot be seen"),
        (30_000, 1, Inconclusive, "another job"),
        (900, 0, pytest.skip.Exception, "needs a CPU"),
    ],
    ids=["idle", "unknown", "busy", "emulated"],
)
def test_a_time_is_blamed_only_on_a_real_cpu_and_an_idle_gpu(monkeypatch, rate, other_processes, outcome, said):
    monkeypatch.setattr(controls, "_rate_in_host_memory", lambda: rate)
    with pytest.raises(outcome, match=said) as raised:
        controls_for(other_processes).blame(SpeedCode.SLOW_READS, "slow")
    assert outcome is not Inconclusive or raised.value.code == "slow-while-shared"


@pytest.mark.parametrize(
    ("cumemcpy_ns", "loop_ratio", "codes"), [(10_000, 1, ["write-combining-lost"]), (200_000, 1, []), (10_000, 40, [])]
)
def test_the_benchmarks_blame_the_mapping_only_if_neither_cpu_nor_library_is_why(cumemcpy_ns, loop_ratio, codes):
    common = {"node": "n", "size": 131072, "simulated": False, "gpu": 0}
    rows = [
        Measurement(name=WRITE, median_ns=330_000, mapping_type="wc", loop_ratio=loop_ratio, **common),
        Measurement(name="cuMemcpy_H2D", median_ns=cumemcpy_ns, **common),
    ]
    assert [found.code for found in analyse(NodeFacts("n", gpus=[GpuFacts(0, other_processes=0)]), rows)] == codes


@pytest.mark.parametrize(
    ("version", "narrow_writes", "held"),
    [("2.6", "SSE4_1", True), ("2.7", None, True), ("2.6", "AVX", False), ("2.5", None, False)],
    ids=["its own routines", "a silent log", "the routines of 2.4.4", "an older release"],
)
def test_a_library_is_held_to_a_copys_ends_unless_it_is_known_to_leave_them_to_memcpy(version, narrow_writes, held):
    target = controls_for().target
    target.flavor.library_version = version
    target.node.library = LibraryFacts("", version, routines={"write 16": narrow_writes} if narrow_writes else {})
    assert OWN_ENDS.holds(target) == held
