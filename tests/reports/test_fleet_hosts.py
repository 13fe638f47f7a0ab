import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gdrcopy.reports.fleet.hostlist import expand, expected_hosts, missing_hosts
from pytest_gdrcopy.reports.storage.errors import InputError

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("a,b c", ["a", "b", "c"]),
        ("gpu[08-10,3],login", ["gpu08", "gpu09", "gpu10", "gpu3", "login"]),
        ("r[1-2]n[9-10].lan", ["r1n9.lan", "r1n10.lan", "r2n9.lan", "r2n10.lan"]),
    ],
)
def test_slurm_ranges_expand(text, hosts):
    assert expected_hosts([text]) == hosts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_hosts(tmp_path, encoding):
    (tmp_path / "hosts").write_text("# rack 1\r\na[1-2] # new\r\n\r\nb\r\nb", encoding=encoding)
    assert expected_hosts([str(tmp_path / "hosts"), "c"]) == ["a1", "a2", "b", "c"]


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "hosts").write_text("a\nb rack=8\n")
    with pytest.raises(InputError, match="hosts:2: 'rack=8' is not a host name"):
        expected_hosts([str(tmp_path / "hosts")])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no host"),
        ("a[3-1]", "not a rising range"),
        ("a[1-", "not a host name"),
        ("a[1-99999999999]", "more than 100,000"),
        ("a[1-999]b[1-999]", "more than 100,000"),
        ("no-such-hosts.txt", "No such file"),
    ],
)
def test_a_bad_list_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        expected_hosts([text])


@pytest.mark.parametrize(
    ("expected", "reported", "missing"),
    [
        (["A", "b.lan"], ["a.lan", "B"], []),
        (["a.east"], ["a.west"], ["a.east"]),
        (["a.east", "a.west"], ["a"], ["a.east", "a.west"]),
        (["10.0.0.1"], ["10.0.0.2"], ["10.0.0.1"]),
        (["gpu1"], ["gpu01"], ["gpu1"]),
    ],
)
def test_a_domain_is_optional_where_that_is_unambiguous(expected, reported, missing):
    assert missing_hosts(expected, reported) == missing


@quick
@given(first=st.integers(0, 2000), count=st.integers(1, 30), width=st.integers(1, 5))
def test_a_range_keeps_its_padding(first, count, width):
    names = [f"n{number:0{width}}" for number in range(first, first + count)]
    assert expand(f"n[{names[0][1:]}-{names[-1][1:]}]") == names


@quick
@given(st.text("ab[]-,019 .", max_size=12))
def test_any_list_gives_plain_names_or_an_error(text):
    try:
        hosts = expand(text)
    except ValueError as error:
        assert "range" in str(error) or "hosts" in str(error)
    else:
        assert all(host and not set(host) & set("[], ") for host in hosts)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hostfile", "a slots=8 max_slots=8\nb slots=8\n"),
        ("machinefile", "a:8\nroot@b\n"),
        ("inventory.csv", 'Rack,Host name,Note\nr1,a,"new, untested"\nr2,b,\n'),
        ("inventory.csv", "node;rack\na;r1\nb;r1\n"),
        ("sinfo.txt", "NODELIST NODES PARTITION STATE\na 1 gpu* idle\nb 1 gpu* drain\n"),
        ("titled.csv", "Cluster inventory\n\nhostname,rack\na,r1\n,\nhostname,rack\nb,r1\n"),
        ("excel.csv", "sep=;\nExported 2026-01-01;\nRack;Node\nr1;a\nr1;b\n"),
        ("sinfo-l.txt", "Mon May  6 07:00:00 2024\nNODELIST NODES STATE\na 1 idle\nb 1 idle\n"),
        ("notes.csv", 'hostname,note\na,"new,\nuntested"\nb,\nTotal,2\n'),
        ("pasted.txt", "```\na\nb\n```\n"),
        ("wiki.txt", "| Hostname | Rack |\n|---|---|\n| a | r1 |\n| b | r1 |\n"),
        ("column.txt", "hostname\na\nb\n"),
    ],
)
def test_only_the_hosts_are_taken_from_host_files_and_tables(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert expected_hosts([str(tmp_path / name)]) == ["a", "b"]


def test_a_row_that_does_not_fit_its_headings_is_refused(tmp_path):
    (tmp_path / "hosts.csv").write_text("hostname,rack\ngpu[1,3],r1\n")
    with pytest.raises(InputError, match=r"hosts\.csv:2: 3 columns, under 2 headings"):
        expected_hosts([str(tmp_path / "hosts.csv")])


def test_an_open_quote_swallows_no_host(tmp_path):
    (tmp_path / "hosts.csv").write_text('hostname,note\na,"new\nb,old\n')
    with pytest.raises(InputError, match=r"hosts\.csv:2: "):
        expected_hosts([str(tmp_path / "hosts.csv")])


def test_a_host_above_the_headings_is_not_dropped_as_a_title(tmp_path):
    (tmp_path / "hosts").write_text("gpu1\nhostname\ngpu2\n")
    with pytest.raises(InputError, match="hosts:1: this looks like a host"):
        expected_hosts([str(tmp_path / "hosts")])
