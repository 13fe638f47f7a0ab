"""The default speed cases blame GDRCopy for what is its fault, and for nothing else."""

import ctypes
import itertools
import random
from unittest.mock import MagicMock

import pytest

from pytest_gdrcopy.bench import controls
from pytest_gdrcopy.bench.analysis import analyse
from pytest_gdrcopy.bench.lateness import PairedTrips
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.facts import GpuFacts, NodeFacts
from pytest_gdrcopy.results.figures import WRITE
from pytest_gdrcopy.results.findings import Defect, Inconclusive
from pytest_gdrcopy.results.measurements import Measurement

from ..running import run_suite


def trips(seed, *, held=0.0, held_ns=0, interrupts=0.0, interrupt_ns=0):
    """A loop like the native one. `held` of the mapping's writes wait, and interrupts come at a rate a microsecond."""
    chance, turns = random.Random(seed).random, itertools.cycle([(2400, 0), (1500, held)])

    def loop(clocking):
        address, least, most, budget, _ = clocking
        samples, taken = (ctypes.c_uint64 * most).from_address(address), 0
        while taken < most and (taken < least or budget > 0):
            time, share = next(turns)
            time += held_ns * (chance() < share) + interrupt_ns * (chance() < interrupts * time / 1000)
            samples[taken], taken, budget = time, taken + 1, budget - time
        return taken

    return loop


NOISE = {
    "quiet": {},
    "interrupts": {"interrupts": 0.002, "interrupt_ns": 8000},
    "a storm of interrupts": {"interrupts": 0.05, "interrupt_ns": 20_000},
    "another job's time slices": {"interrupts": 0.0005, "interrupt_ns": 2_500_000},
}


@pytest.mark.parametrize("noise", NOISE)
def test_noise_that_hits_both_kinds_of_trip_is_not_blamed(noise):
    for seed in range(5):
        found = PairedTrips.taken(trips(seed, **NOISE[noise]))
        assert not found.lateness().beyond_chance
        assert sum(found.ours + found.control) < 60e6


@pytest.mark.parametrize(("held", "held_ns"), [(1, 1_000_000), (0.02, 4_000_000), (0.01, 30_000), (0.3, 6000)])
def test_writes_that_are_held_back_are_blamed(held, held_ns):
    for seed in range(5):
        found = PairedTrips.taken(trips(seed, held=held, held_ns=held_ns, **NOISE["interrupts"]))
        assert found.lateness().beyond_chance


@pytest.mark.parametrize(
    ("rates", "other_processes", "outcome"),
    [
        ([374, 30_000, 380, 17_000], 0, Defect),
        ([374, 30_000, 380, 17_000], None, Defect),
        ([374, 30_000, 380, 17_000], 1, Inconclusive),
        ([374, 900, 380], 0, pytest.skip.Exception),
    ],
    ids=["idle", "unknown", "busy", "emulated"],
)
def test_a_slow_write_is_judged_beside_its_control(monkeypatch, rates, other_processes, outcome):
    monkeypatch.setattr(controls, "best_rate", MagicMock(side_effect=rates))
    target = MagicMock(gpu=GpuFacts(0, other_processes=other_processes))
    with pytest.raises(outcome, match="380 MiB/s at best"):
        controls.check_rate(target, MagicMock(), MagicMock(), WRITE, SpeedCode.WRITE_COMBINING_LOST)


def test_a_slow_first_look_is_not_the_last(monkeypatch):
    monkeypatch.setattr(controls, "best_rate", MagicMock(side_effect=[374, 30_000, 9000]))
    seen = controls.check_rate(MagicMock(), MagicMock(), MagicMock(), WRITE, SpeedCode.WRITE_COMBINING_LOST)
    assert "9,000 MiB/s at best" in seen


@pytest.mark.parametrize(("cumemcpy_ns", "codes"), [(10_000, ["write-combining-lost"]), (200_000, [])])
def test_the_benchmarks_do_not_blame_a_cpu_that_is_slow_at_everything(cumemcpy_ns, codes):
    common = {"node": "n", "size": 131072, "simulated": False, "gpu": 0}
    rows = [
        Measurement(name=WRITE, median_ns=330_000, mapping_type="wc", **common),
        Measurement(name="cuMemcpy_H2D", median_ns=cumemcpy_ns, **common),
    ]
    assert [found.code for found in analyse(NodeFacts("n", gpus=[GpuFacts(0)]), rows)] == codes


def test_each_fault_of_speed_fails_the_quick_level_with_its_finding(tmp_path):
    faults = {
        "write-combining-lost": "test_writes_are_fast",
        "slow-reads": "test_reads_are_fast",
        "late-writes": "test_a_small_write_arrives_promptly",
    }
    options = "--gdr-sim=persistent", "--gdr-level=quick", f"--gdr-fault={','.join(faults)}"

    result = run_suite(tmp_path, *options, "conformance/test_speed.py")

    errors = {found["code"]: found["cases"] for found in result.report["findings"] if found["severity"] == "error"}
    assert (result.status, errors) == (1, {code: [result.case(case)["id"]] for code, case in faults.items()}), result


@pytest.mark.parametrize(("ours", "late"), [(120_000, False), (5_000_000, True)])
def test_on_an_emulated_cpu_a_slow_library_call_is_no_late_write(ours, late):
    trips = PairedTrips()
    trips.add(control=[37_000] * 150, ours=[63_000, ours] * 75)
    assert trips.lateness().beyond_chance == late


def test_a_starved_control_does_not_excuse_very_late_writes():
    trips = PairedTrips()
    trips.add(control=[5_900_000] * 32, ours=[50_000_000] * 32)
    assert trips.lateness().beyond_chance


@pytest.mark.parametrize(("trip_ns", "outcome"), [(2400, "passed"), (37_000, "not_applicable")])
def test_on_hardware_a_control_too_slow_to_tell_is_no_pass(tmp_path, trip_ns, outcome):
    (tmp_path / "timed.py").write_text(
        "from pytest_gdrcopy.bench.lateness import PairedTrips\n"
        "def taken(target, *_):\n"
        "    target.node.simulated = False\n"
        f"    return PairedTrips(control=[{trip_ns}] * 32, ours=[{trip_ns}] * 32)\n"
        "def pytest_runtest_call(item): item.module.paired_trips_with_retries = taken\n"
    )
    case = "conformance/test_speed.py::test_a_small_write_arrives_promptly"
    result = run_suite(tmp_path, "--gdr-sim=persistent", case, "-p", "timed", PYTHONPATH=".")
    assert result.case("test_a_small_write")["outcome"] == outcome, result


def test_a_healthy_simulator_passes_with_exact_timers_and_a_slow_interpreter(tmp_path):
    (tmp_path / "uneven.py").write_text(
        "import ctypes, time\n"
        "from pytest_gdrcopy.sim.copies import Copier\n"
        "from pytest_gdrcopy.sim.world import take_until\n"
        "PR_SET_TIMERSLACK, copy = 29, Copier.copy\n"
        "def slow_copy(*arguments, **named):\n"
        "    take_until(time.perf_counter_ns(), 100_000)\n"
        "    return copy(*arguments, **named)\n"
        "Copier.copy = slow_copy\n"
        "def pytest_runtest_call(): assert ctypes.CDLL(None).prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0) == 0\n"
    )
    case = "conformance/test_speed.py::test_a_small_write_arrives_promptly"
    result = run_suite(tmp_path, "--gdr-sim=coherent", case, "-p", "uneven", PYTHONPATH=".")
    assert result.case("test_a_small_write")["outcome"] == "passed", result
