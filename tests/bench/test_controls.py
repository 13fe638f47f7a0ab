"""The timed cases blame libgdrapi for what is its fault, and for nothing else."""

import itertools
import json
import random
from collections import Counter
from unittest.mock import MagicMock

import pytest

from pytest_gdrcopy.base.units import KIB, MIB
from pytest_gdrcopy.bench import controls, keeping_up
from pytest_gdrcopy.bench.analysis import analyse
from pytest_gdrcopy.bench.cpus import at_once, usable_cpus
from pytest_gdrcopy.bench.routes import Flaw, Route
from pytest_gdrcopy.bench.shapes import Shape, describe, large_shapes, sample_shapes, small_shapes
from pytest_gdrcopy.bench.tally import Count, Tally, Trial
from pytest_gdrcopy.case.requirements import OWN_ENDS
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.cuda.kernels import Kind
from pytest_gdrcopy.native import _plain
from pytest_gdrcopy.native.hostmem import locate, page_aligned
from pytest_gdrcopy.native.processor import Processor
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.facts import Flavor, GpuFacts, LibraryFacts, NodeFacts
from pytest_gdrcopy.results.figures import READ, WRITE
from pytest_gdrcopy.results.findings import Defect, Inconclusive
from pytest_gdrcopy.results.measurements import Measurement

from ..running import run_suite

LENGTH = 9 * MIB
SHAPES = small_shapes(LENGTH) + large_shapes(LENGTH, each_alignment_to=MIB)


def controls_for(other_processes=0):
    node = NodeFacts("n", library=LibraryFacts("", "2.6", routines={"write 64": "MOVDIR64B", "write 32": "AVX2"}))
    flavor = Flavor("gdrdrv", "gdrdrv", mapping_type="wc")
    target = Target(node, GpuFacts(0, other_processes=other_processes), flavor, Settings(level="extended"))
    return controls.Controls(target, None, Processor(), None)


@pytest.mark.parametrize("flags", [_plain.FENCED, _plain.NARROW, _plain.IN_WORDS], ids=["wide", "narrow", "in-words"])
@pytest.mark.parametrize("writing", [True, False], ids=["write", "read"])
def test_a_plain_loop_moves_its_bytes_and_no_others(writing, flags):
    source = page_aligned(random.Random(0).randbytes(512))
    for size in range(200):
        for to_at, source_at in (0, 0), (1, 0), (0, 1), (8, 16), (16, 48), (36, 36), (63, 5):
            to = page_aligned(bytes(512))
            assert _plain.copy(locate(to)[0] + to_at, locate(source)[0] + source_at, size, writing, flags) == 0
            assert bytes(to) == (bytes(to_at) + source[source_at : source_at + size]).ljust(512, b"\0")


def modelled_mapping(monkeypatch, call, library, noise, seed):
    """`library` turns a shape and the loop's time for it into the library's."""
    chance = random.Random(seed).random

    class Stopwatch:
        def __init__(self, processor, call, *_):
            self.call = call

        def time(self, routes, shapes, seconds=0, passes=1):
            def once(shape, side):
                time = 200 + shape.size / 16 if self.call == WRITE else 1000 + shape.size
                return noise(library(shape, time, chance) if side else time, chance)

            rows, spent = [], 0
            while len(rows) < passes or (len(rows) < 64 and spent < seconds * 1e9):
                rows.append([[once(shape, side) for side in range(len(routes))] for shape in shapes])
                spent += sum(map(sum, rows[-1]))
            return [[*map(list, zip(*own, strict=True))] for own in zip(*rows, strict=True)]

    monkeypatch.setattr(keeping_up, "Stopwatch", Stopwatch)
    mapping = MagicMock()
    mapping.pin.connection.library.has = lambda name: name == call
    return mapping


def race(monkeypatch, call, library, noise=lambda time, chance: time, seed=0):
    mapping = modelled_mapping(monkeypatch, call, library, noise, seed)
    return keeping_up.against_the_loop(controls_for(), call, mapping, SHAPES, keeping_up.SMALL_COPIES_SECONDS).slowness


NOISE = {
    "jitter": lambda time, chance: time * (1 + chance() ** 4),
    "trips that are repeated": lambda time, chance: (
        time + sum(1000 for _ in range(round(min(time, 4000) / 1000)) if chance() < 0.4)
    ),
    "stalls of the link": lambda time, chance: time + 8000 * (chance() < 0.04),
    "a storm of interrupts": lambda time, chance: time + 20_000 * (chance() < time / 20_000),
    "another job's time slices": lambda time, chance: time + 3e6 * (chance() < time / 3e6),
}


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("noise", NOISE)
def test_noise_is_not_blamed_even_on_a_release_that_takes_twice_the_loops_time(monkeypatch, noise, factor):
    for seed in range(3):
        assert race(monkeypatch, READ, lambda shape, time, chance: factor * time, NOISE[noise], seed) is None


def test_a_spell_that_only_the_library_feels_is_not_blamed(monkeypatch):
    copies = itertools.count()
    assert race(monkeypatch, READ, lambda shape, time, chance: time * (6 if next(copies) < 2500 else 1)) is None
    assert next(copies) > 2500


def test_stalls_that_cost_next_to_nothing_are_not_blamed(monkeypatch):
    assert race(monkeypatch, READ, lambda shape, time, chance: time + 70_000 * (chance() < 0.002)) is None


def test_a_small_write_is_judged_by_the_cost_of_a_read(monkeypatch):
    assert race(monkeypatch, WRITE, lambda shape, time, chance: time + 450) is None
    assert "slow from 1 B to 4100 B, at every" in race(monkeypatch, WRITE, lambda shape, time, chance: time + 700)


@pytest.mark.parametrize(
    ("library", "evidence"),
    [
        (
            lambda s, time, _: time * (48 if s.size > 256 * KIB else 1),
            "from 512 KiB + 36 B up, at every alignment (MOVDIR64B)",
        ),
        (lambda s, time, _: time + 3000 * (s.size == 48), "slow at 48 B, at every alignment (AVX2)"),
        (lambda s, time, _: time + 9000 * (s.host_offset % 8 > 0), "where the host's address is not a multiple of 8"),
        (lambda s, time, chance: time + 2000 * (chance() < 0.1), "slow at times"),
        (lambda s, time, chance: time + 300_000 * (chance() < 0.002), "slow at times"),
        (lambda s, time, chance: time * (4 if s.size == MIB and chance() < 0.6 else 1), "They were of 1 MiB,"),
    ],
    ids=["large", "one-size", "unaligned", "spells", "rare-stalls", "one-large-size-at-times"],
)
def test_a_slow_library_is_found_and_described(monkeypatch, library, evidence):
    assert evidence in race(monkeypatch, WRITE, library, NOISE["jitter"])


@pytest.mark.parametrize(("size", "share"), [(48, 0.5), (70, 0.8)])
def test_a_few_shapes_that_are_often_slow_are_confirmed_in_a_longer_heat(monkeypatch, size, share):
    def library(shape, time, chance):
        return time + 3000 * (shape.size == size and chance() < share)

    assert f"{size} B" in race(monkeypatch, WRITE, library, NOISE["jitter"])


def test_a_read_that_is_slow_once_in_fifty_is_found_in_most_runs(monkeypatch):
    def library(shape, time, chance):
        return time + 2000 * (chance() < 0.02)

    assert sum(bool(race(monkeypatch, READ, library, NOISE["jitter"], seed)) for seed in range(10)) >= 8


def stalling(one_in):
    return lambda shape, time, chance: time + 1e6 * (chance() < 1 / one_in)


@pytest.mark.parametrize("seed", range(3))
def test_a_stall_of_a_millisecond_once_in_thousands_of_copies_is_found(monkeypatch, seed):
    assert "slow at times" in race(monkeypatch, WRITE, stalling(4000), NOISE["jitter"], seed)
    mapping = modelled_mapping(monkeypatch, READ, stalling(2000), NOISE["jitter"], seed)
    assert "slow at times" in keeping_up.slow_once_in_thousands(controls_for(), mapping)


@pytest.mark.parametrize("start", range(0, 512, 128))
def test_a_spell_that_returns_every_few_hundred_long_reads_is_confirmed(monkeypatch, start):
    long_reads = itertools.count(start)

    def library(shape, time, chance):
        return time * (50 if shape.size >= 2 * KIB and next(long_reads) % 512 < 16 else 1)

    mapping = modelled_mapping(monkeypatch, READ, library, NOISE["jitter"], 0)
    heats = (
        keeping_up.against_the_loop(controls_for(), READ, mapping, sample_shapes(LENGTH), 0.002) for _ in range(12)
    )
    assert "slow at times" in next(heat.slowness for heat in heats if heat.slowness)


def test_one_long_interruption_is_followed_up_briefly_and_not_blamed(monkeypatch):
    copies = itertools.count()
    assert race(monkeypatch, READ, lambda shape, time, chance: time + 3e6 * (next(copies) == 1000)) is None
    assert 4000 < next(copies) < 25_000


def test_preemptions_are_followed_up_briefly_among_many_routes_too(monkeypatch):
    copies = itertools.count()
    mapping = modelled_mapping(
        monkeypatch, READ, lambda s, time, _: time + 3e6 * (next(copies) % 9973 == 5), NOISE["jitter"], 0
    )
    routes = [Route(str(number), 0) for number in range(63)]
    assert not keeping_up.against_the_loop(controls_for(), READ, mapping, [Shape(4 * KIB)], 0, routes=routes).slowness
    assert next(copies) < 10_000


def test_no_thread_is_left_to_wait_for_one_that_has_no_cpu():
    started = []
    with pytest.raises(OSError):
        at_once([lambda: started.append(1)] * 2, [usable_cpus()[0], 1 << 16])
    assert not started


def test_no_condition_is_named_that_could_fit_by_chance():
    few = [shape for shape in SHAPES if shape.size == 8]
    assert describe([s for s in few if s.offset % 8], SHAPES) == "at 8 B, in 3 of the 9 shapes that were tried there"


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
    ("orders_reads", "wrong", "fails"), [(False, 10, True), (True, 10, False), (True, 2000, True)], ids=str
)
def test_a_read_fence_as_weak_as_upstreams_is_not_a_failure(orders_reads, wrong, fails):
    route, count = Route("a call", 0, orders_reads=orders_reads), Count(35_000, Counter({SHAPES[0]: wrong}))
    tally = Tally(Trial(Kind.READ_ORDER, READ, "were stale", Flaw.EARLY, ""), library={route: count}, tried={*SHAPES})
    tally.convict(route, count, Count(35_000))
    assert bool(tally.worse) == fails


@pytest.mark.parametrize(
    ("earlier", "now", "fails"),
    [(4104, None, False), (None, 4104, False), (None, None, True), (2 * KIB, 2 * KIB, True)],
    ids=["the loop did before", "the loop does too", "the loop never does", "the loop does at another size"],
)
def test_a_size_that_the_cpu_reorders_is_not_held_against_the_library(earlier, now, fails):
    """An EPYC lets a ragged tail overtake the streaming stores before it, in most of a healthy library's copies."""

    def by_the_loop(size):
        return Count(184, Counter({Shape(size, 64): 24} if size else {}))

    route, count = Route("a call", 0), Count(184, Counter({Shape(4104): 88}))
    trial = Trial(Kind.WRITE_ORDER, WRITE, "ran backwards", Flaw.BACKWARDS, "", in_one_copy=True)
    tally = Tally(trial, by_the_loop(earlier), {route: count}, tried={Shape(4104)})
    tally.convict(route, count, by_the_loop(now))
    assert bool(tally.worse) == fails


def test_what_the_cpu_reorders_hides_no_copy_that_always_runs_backwards():
    route, long, ragged = Route("a call", 0), Shape(64 * KIB), Shape(4104)
    trial = Trial(Kind.WRITE_ORDER, WRITE, "ran backwards", Flaw.BACKWARDS, "", in_one_copy=True)
    ours, plain = Count(300, Counter({ragged: 140, long: 99})), Count(300, Counter({ragged: 30, long: 1}))
    tally = Tally(trial, plain, {route: ours}, tried={long, ragged})
    tally.convict(route, ours, plain)
    assert tally.worse and [*tally.suspects(ours, plain)] == [long]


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
