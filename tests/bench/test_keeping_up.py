"""In a model of a noisy host, a slow library is found and described, and noise is not blamed."""

import itertools
import random
from unittest.mock import MagicMock

import pytest

from pytest_gdrcopy.base.units import KIB, MIB
from pytest_gdrcopy.bench import keeping_up
from pytest_gdrcopy.bench.routes import Route
from pytest_gdrcopy.bench.shapes import Shape, describe, sample_shapes
from pytest_gdrcopy.results.figures import READ, WRITE

from .given import LENGTH, SHAPES, controls_for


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


def test_no_condition_is_named_that_could_fit_by_chance():
    few = [shape for shape in SHAPES if shape.size == 8]
    assert describe([s for s in few if s.offset % 8], SHAPES) == "at 8 B, in 3 of the 9 shapes that were tried there"
