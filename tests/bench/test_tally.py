"""When a trial's counts convict the library."""

from collections import Counter

import pytest

from pytest_gdrcopy.base.units import KIB
from pytest_gdrcopy.bench.routes import Flaw, Route
from pytest_gdrcopy.bench.shapes import Shape
from pytest_gdrcopy.bench.tally import Count, Tally, Trial
from pytest_gdrcopy.cuda.kernels import Kind
from pytest_gdrcopy.results.figures import READ, WRITE

from .given import SHAPES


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
