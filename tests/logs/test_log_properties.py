import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gdrcopy.reports.logs.assembly import assemble
from pytest_gdrcopy.reports.logs.reading import read_runs
from pytest_gdrcopy.reports.storage.errors import InputError

from .made_up import CLEAN, END, SANITY, SANITY_FAILED, start, table, times

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
logs = st.sampled_from(list(CLEAN.values()))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Reads a log to a report, or to None where it is refused with a file and a line."""
    path = tmp_path_factory.mktemp("logs") / "run.log"

    def read(log):
        path.write_bytes(log.encode() if isinstance(log, str) else log)
        try:
            return msgspec.to_builtins(assemble(read_runs(path), "node", "import"))
        except InputError as error:
            assert re.match(rf"{re.escape(str(path))}:[0-9]+: \w", str(error))
            return None

    return read


@seeded
@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=25), st.booleans())
def test_any_times_come_back(read, tenths_of_ns, medians):
    log = start() + table("cuMemcpy_H2D", [time / 1e4 for time in tenths_of_ns], medians) + END
    assert list(times(read(log)).values()) == pytest.approx([time / 10 for time in tenths_of_ns])


@seeded
@given(logs, st.data())
def test_a_cut_log_invents_no_figure_and_admits_the_loss(read, log, data):
    whole, cut = read(log), read(log[: data.draw(st.integers(0, len(log)))])
    if cut:
        assert cut["measurements"] == whole["measurements"][: len(cut["measurements"])]
        lost = any(len(cut[rows]) != len(whole[rows]) for rows in ("measurements", "cases"))
        assert not (lost and cut["complete"])


@seeded
@given(logs, st.data())
def test_a_lost_line_changes_no_figure_and_loses_none_silently(read, log, data):
    lines = log.splitlines(keepends=True)
    del lines[data.draw(st.integers(0, len(lines) - 1))]
    if report := read("".join(lines)):
        assert times(report).items() <= times(read(log)).items()
        assert times(report) == times(read(log)) or report["findings"]


@seeded
@given(st.lists(logs, max_size=2), st.lists(logs, max_size=2), st.data())
def test_damage_in_one_place_never_makes_a_failure_pass(read, before, after, data):
    at = data.draw(st.integers(0, len(SANITY_FAILED)))
    damaged = SANITY_FAILED[:at] + data.draw(st.text(max_size=5)) + SANITY_FAILED[at + 3 :]
    report = read("".join([SANITY, *before, damaged, *after]))
    assert report is None or report["verdict"] == "fail"


@seeded
@given(st.binary(max_size=200))
def test_noise_is_refused(read, data):
    assert read(data) is None


@seeded
@given(st.lists(st.sampled_from("".join(CLEAN.values()).splitlines(keepends=True)), max_size=20))
def test_shuffled_lines_pass_only_with_a_summary(read, lines):
    report = read("".join(lines))
    if report and report["verdict"] == "pass":
        assert any(line.startswith(("Total:", "100%")) for line in lines)
