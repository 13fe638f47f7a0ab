"""When a leak case passes, on a GPU whose use of memory is a number."""

import pytest

from pytest_gdrcopy.conformance import gauges
from pytest_gdrcopy.results.findings import Defect

CONTEXT, HELD = 500, 16


class Gpu:
    """Each attempt holds memory in a process that is then killed. The first process may have been started ahead."""

    def __init__(self, leaks, ahead=False):
        self.used, self.leaks, self.attempts = CONTEXT * ahead, leaks, 0
        self._ahead = ahead

    def hold(self):
        self.used += HELD + (0 if self._ahead and not self.attempts else CONTEXT)
        self.attempts += 1
        return self.release

    def release(self):
        self.used -= CONTEXT + HELD - self.leaks[self.attempts - 1]

    def check(self, held_ahead=None):
        watched = [gauges.Gauge(gauges.MEMORY, lambda: self.used, HELD / 2)]
        try:
            gauges.assert_comes_back(watched, self.hold, "after a kill", held_ahead=held_ahead)
        except pytest.skip.Exception:
            pytest.fail("it gave up on a gauge that works")
        return self.attempts


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(gauges, "SETTLING_TIME", 0)


@pytest.mark.parametrize(("leaks", "attempts"), [([0], 1), ([HELD, 0], 2), ([HELD, HELD, 0], 3)])
def test_a_loss_that_does_not_recur_is_another_jobs(leaks, attempts):
    assert Gpu(leaks).check() == attempts


def test_a_loss_in_every_attempt_is_a_leak():
    with pytest.raises(Defect, match="16 bytes of GPU memory did not come back, in each of 3 attempts"):
        Gpu([HELD] * 3).check()


@pytest.mark.parametrize(("measured", "attempts"), [(CONTEXT, 1), (CONTEXT + 1, 1), (CONTEXT + 40, 2), (0, 2)])
def test_a_process_that_was_started_ahead_serves_if_its_size_was_right(measured, attempts):
    assert Gpu([0, 0], ahead=True).check(measured) == attempts


@pytest.mark.parametrize("measured", [CONTEXT, CONTEXT + 40, CONTEXT - 40, 0, -CONTEXT])
def test_a_context_that_was_made_ahead_does_not_hide_a_leak(measured):
    with pytest.raises(Defect, match="16 bytes of GPU memory did not come back"):
        Gpu([HELD] * 4, ahead=True).check(measured)


@pytest.mark.parametrize("held_ahead", [None, 0])
def test_a_gauge_that_never_moves_proves_nothing(held_ahead):
    with pytest.raises(pytest.skip.Exception):
        gauges.assert_comes_back([gauges.Gauge(gauges.MEMORY, int, 8)], lambda: int, "", held_ahead=held_ahead)
