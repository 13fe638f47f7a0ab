import itertools
import random
from unittest.mock import MagicMock

import pytest

from pytest_gdrcopy.base.units import format_time
from pytest_gdrcopy.bench import timing
from pytest_gdrcopy.bench.rounds import MOST_ROUNDS, Benchmark, run_early_rounds
from pytest_gdrcopy.bench.samples import Timing
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.facts import Flavor, GpuFacts, NodeFacts
from pytest_gdrcopy.results.figures import WRITE

TARGET = Target(NodeFacts("n"), GpuFacts(0), Flavor("gdrdrv", "gdrdrv"), Settings())


def benchmark(name, times, calls, **options):
    times = iter(times)

    def one_round(bench):
        calls.append((name, bench.checks_data))
        if isinstance(time := next(times), BaseException):
            raise time
        bench.record(name, 8, Timing.of_single_calls([time] * 3))

    return Benchmark(name, TARGET, one_round, **options)


def finished(benchmark):
    (timed,) = benchmark.finish(None)
    return timed.measurement


def test_benchmarks_take_turns_and_each_checks_its_data_in_its_own_case():
    calls = []
    a, b = (benchmark(name, itertools.repeat(100), calls) for name in "ab")
    once = benchmark("once", [100], calls, interleaved=False)

    run_early_rounds([a, once, b], None, seconds=1000)
    rows = [finished(each) for each in (a, once, b)]

    assert calls == [("a", False), ("b", False)] * (MOST_ROUNDS - 1) + [("a", True), ("once", True), ("b", True)]
    assert [row.samples for row in rows] == [3 * MOST_ROUNDS, 3, 3 * MOST_ROUNDS]


def test_rounds_that_had_no_time_are_made_up():
    calls = []
    late = benchmark("late", itertools.repeat(100), calls)
    run_early_rounds([late], None, seconds=0)
    assert (len(calls), finished(late).samples) == (0, 3 * MOST_ROUNDS)


@pytest.mark.parametrize("error", [OSError("once"), pytest.fail.Exception("once"), pytest.skip.Exception("once")])
def test_an_early_rounds_error_is_its_own_cases_alone(error):
    broken, sound = benchmark("broken", [100, error, *[100] * 9], []), benchmark("sound", itertools.repeat(100), [])

    run_early_rounds([broken, sound], None, seconds=1000)

    assert finished(sound).median_ns == 100
    with pytest.raises(type(error), match="once"):
        finished(broken)


def test_one_disturbed_round_shows_in_the_uncertainty_and_not_in_the_median():
    row = finished(benchmark("a", [100, 104, 900, 96, 100, 110, 100, 98], []))
    assert (row.median_ns, row.uncertainty_ns, row.fastest_round_ns, row.max_ns) == (100, 800, 96, 900)


def test_the_median_is_that_of_all_rounds():
    assert finished(benchmark("a", [200, 800, 800, 200, 800, 800, 200, 800], [])).median_ns == 800


@pytest.mark.parametrize(
    ("ours", "loops", "cost"), [(0, 0, 0), (0.05, 0.05, 0), (0.2, 0.01, 0.6), (0.7, 0.01, 2.1)], ids=str
)
def test_slow_spells_count_only_if_the_loop_does_not_have_them(ours, loops, cost):
    chance = random.Random(0).random

    def one_round():
        ratios = sorted((4 if chance() < ours else 1) / (4 if chance() < loops else 1) for _ in range(200))
        return Timing([100], [100], ratios=ratios)

    figures = Timing.of_rounds([one_round() for _ in range(8)]).statistics()
    assert figures["stall_cost"] == pytest.approx(cost, rel=0.1)


def test_p99_is_never_made_up_from_the_median():
    assert Timing(typical=[150.0], singles=[40.0] * 100).statistics()["p99_ns"] == 40


def test_a_round_with_many_samples_weighs_no_more_than_the_others():
    rounds = [Timing.of_single_calls(samples) for samples in ([10] * 1000, [20] * 2, [30] * 2)]
    assert Timing.of_rounds(rounds).median == 20


def test_the_clocks_cost_is_part_of_the_uncertainty():
    assert Timing.of_single_calls([50, 50, 52], clock_ns=25).uncertainty == 27


def test_the_rates_of_threads_add_up():
    threads = [Timing.of_single_calls([time] * 3) for time in (300, 600)]
    assert Timing.side_by_side(threads).median == pytest.approx(200)


def test_the_tail_comes_from_single_calls():
    figures = Timing(typical=[10.0, 11.0, 12.0], singles=[30.0] * 98 + [900.0, 5000.0]).statistics()
    assert [figures[f"{name}_ns"] for name in ("min", "median", "p99", "max")] == [10, 11, 900, 5000]


@pytest.mark.parametrize(("seconds", "text"), [(99.94, "99.9 s"), (999.6, "1,000 s"), (86_400, "86,400 s")])
def test_a_long_time_has_no_exponent(seconds, text):
    assert format_time(seconds * 1e9) == text


def test_a_long_write_is_timed_once_its_source_has_settled_in_the_cache(monkeypatch):
    times = itertools.chain([2e6] * 12, itertools.repeat(8e5))

    def sample(loop, seconds, least=1, most=0, **_):
        taken = []
        while len(taken) < least or (sum(taken) < seconds * 1e9 and len(taken) != most):
            taken.append(next(times))
        return taken

    monkeypatch.setattr(timing, "sample", sample)
    monkeypatch.setattr(timing, "clock_ns", lambda: 0)
    assert timing.time_gdr_copy(WRITE, MagicMock(), 0, 0, 8 << 20, 0.01).median == 8e5
