import errno
import hashlib
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from pytest_gdrcopy.reports.publish import write_placeholder, write_report
from pytest_gdrcopy.reports.storage.files import write_atomically
from pytest_gdrcopy.reports.storage.loading import load_report

from . import builders as b

FILES = ["junit.xml", "metrics.prom", "report.html", "report.json", "status.txt"]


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
    assert (load_report(tmp_path).verdict, load_report(tmp_path).complete) == ("inconclusive", False)
    assert (tmp_path / "status.txt").read_text() == "inconclusive: SIMULATED: the run was cut short\n"
    assert 'verdict="pass"} 0.0' in (tmp_path / "metrics.prom").read_text()
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"
    assert "INCOMPLETE (SIMULATED): GDRCopy on &lt;new&gt;" in (tmp_path / "report.html").read_text()


def test_the_placeholder_tells_how_far_a_job_got(tmp_path):
    write_placeholder(b.report(findings=[b.finding(severity="inconclusive", evidence="rank <3> had run 9")]), tmp_path)
    assert "<li>node01: rank &lt;3&gt; had run 9</li>" in (tmp_path / "report.html").read_text()


def test_a_full_disk_does_not_leave_an_old_pass(tmp_path, monkeypatch):
    write_report(b.report(), tmp_path)
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match=r"report\.json"):
        write_placeholder(b.report(complete=False), tmp_path)
    assert os.listdir(tmp_path) == []


def test_each_library_is_loaded_only_when_it_is_needed(tmp_path):
    script = """
import pathlib, sys
from pytest_gdrcopy.reports import publish
from pytest_gdrcopy.reports.storage.loading import load_report
def loaded(): print(*sorted({"jinja2", "pygal", "prometheus_client"} & sys.modules.keys()))
plain, charted = (load_report(pathlib.Path(name)) for name in ("plain.json", "charted.json"))
loaded()
publish.write_placeholder(plain, pathlib.Path("out"), anonymize=True); loaded()
publish.write_report(plain, pathlib.Path("out")); loaded()
publish.write_report(charted, pathlib.Path("out")); loaded()
"""
    b.save(b.report(measurements=[b.measurement()]), tmp_path / "plain.json")
    b.save(b.busy_report(), tmp_path / "charted.json")
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path).splitlines()
    assert loaded == ["", "prometheus_client", "jinja2 prometheus_client", "jinja2 prometheus_client pygal"]


def test_the_page_names_the_json_that_it_was_made_from(tmp_path):
    write_report(b.busy_report(), tmp_path, anonymize=True)
    assert hashlib.sha256((tmp_path / "report.json").read_bytes()).hexdigest() in (tmp_path / "report.html").read_text()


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
    assert re.fullmatch(r"fail: [ !#%&(-\[\]-_a-~]{1,194}\n", (folder / "status.txt").read_text())
    assert list(text_string_to_metric_families((folder / "metrics.prom").read_text(encoding="utf-8")))
