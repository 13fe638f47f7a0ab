import errno
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_gdrcopy.reports.publish import write_placeholder, write_report
from pytest_gdrcopy.reports.storage.files import write_atomically
from pytest_gdrcopy.reports.storage.loading import load_report

from . import builders as b

FILES = ["junit.xml", "report.html", "report.json"]


def disk_is_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_written_report_reads_back(tmp_path):
    write_report(b.busy_report(), tmp_path / "new" / "folder")
    assert sorted(os.listdir(tmp_path / "new" / "folder")) == FILES
    assert load_report(tmp_path / "new" / "folder") == b.busy_report()


def test_the_placeholder_leaves_nothing_of_an_old_pass(tmp_path):
    write_report(b.report(), tmp_path)
    (tmp_path / "benchmarks.json").write_text("{}")

    write_placeholder(b.report(b.node("<new>", simulated=True), complete=False, cases=[]), tmp_path)

    assert sorted(os.listdir(tmp_path)) == FILES
    assert (load_report(tmp_path)["verdict"], load_report(tmp_path)["complete"]) == ("inconclusive", False)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"
    assert "INCOMPLETE (SIMULATED): GDRCopy on &lt;new&gt;" in (tmp_path / "report.html").read_text()


def test_a_full_disk_does_not_leave_an_old_pass(tmp_path, monkeypatch):
    write_report(b.report(), tmp_path)
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match=r"report\.json"):
        write_placeholder(b.report(complete=False), tmp_path)
    assert os.listdir(tmp_path) == []


def test_the_placeholder_loads_no_engine(tmp_path):
    script = (
        "import json, pathlib, sys; from pytest_gdrcopy.reports.writer import write_placeholder\n"
        "write_placeholder(json.load(sys.stdin), pathlib.Path('.'), anonymize=True)\n"
        "print({'jinja2', 'pygal', 'msgspec'} & sys.modules.keys())"
    )
    report = json.dumps(b.report(complete=False))
    loaded = subprocess.check_output([sys.executable, "-c", script], input=report, text=True, cwd=tmp_path)
    assert loaded == "set()\n"


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "file", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_files_get_the_permissions_of_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write_atomically(tmp_path / "file", "text")
    finally:
        os.umask(before)
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o640


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(text=st.text(st.characters(exclude_categories=()) | st.sampled_from('\0\x1b\udc80<&\\"]>'), min_size=1))
@example(text="\0\x1b[2J\\\udcff\ufffe]]>")
def test_any_text_from_a_node_gives_files_that_parse(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("text")
    write_report(b.busy_report(text=text), folder)
    assert msgspec.json.decode((folder / "report.json").read_bytes())["verdict"] == "fail"
    assert ElementTree.parse(folder / "junit.xml").getroot().get("failures") == "3"
    assert not {"\0", "\x1b"} & set((folder / "report.html").read_text(encoding="utf-8"))
