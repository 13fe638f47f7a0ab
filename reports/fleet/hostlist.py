"""The hosts that a fleet should have, written as Slurm writes them: `gpu[001-128],login1`."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_gdrcopy.units import MIB

from ..storage.errors import InputError
from ..storage.usertext import read_data

MAX_HOSTS = 100_000
_MAX_FILE_BYTES = 8 * MIB
_WORD = re.compile(r"(?:[^\s,;\[]|\[[^\]]*\]?)+")
_PLAIN = re.compile(r"[\w.-]*", re.ASCII)
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_FILE_SUFFIXES = (".txt", ".csv", ".list", ".cfg", ".conf")
_HEADINGS = {"hostname", "hostnames", "nodelist", "nodename"}
_CSV_HEADINGS = {"host", "node", "name"}  # these could be hosts, so they count only in a .csv file
# What MPI's and pdsh's host files put around a name: user@, :8 and slots=8.
_TRIMMINGS = re.compile(r"(?<![^\s,])[\w.-]+@|(?<=[\w\]]):[0-9]+(?![^\s,])|\s(?:max[-_])?slots=[0-9]+")


def expected_hosts(arguments: Sequence[str]) -> list[str]:
    """Each argument is a file of hosts, or a list of them."""
    hosts: dict[str, None] = {}
    for argument in arguments:
        found = 0
        for where, line in _lines(argument):
            try:
                names = expand(_TRIMMINGS.sub("", line.partition("#")[0]))
            except ValueError as error:
                raise InputError(f"{where}: {error}") from None
            found += len(names)
            hosts.update(dict.fromkeys(names))
            if len(hosts) > MAX_HOSTS:
                raise InputError(f"{where}: more than {MAX_HOSTS:,} hosts")
        if not found:  # an unset $SLURM_JOB_NODELIST must not switch the check off
            raise InputError(f"--expect {argument!r}: names no host")
    return list(hosts)


def expand(text: str) -> list[str]:
    hosts: list[str] = []
    for word in _WORD.findall(text):
        pieces = re.split(r"\[([^\]]*)\]", word.strip("\"'"))  # text and ranges, in turn
        if not all(_PLAIN.fullmatch(piece) for piece in pieces[::2]):
            raise ValueError(f"{word[:80]!r} is not a host name, or a range such as gpu[001-128]")
        choices = [_numbers(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        if len(hosts) + math.prod(map(len, choices)) > MAX_HOSTS:
            raise ValueError(f"more than {MAX_HOSTS:,} hosts")
        hosts += filter(None, map("".join, itertools.product(*choices)))
    return hosts


def missing_hosts(expected: Sequence[str], reported: Iterable[str]) -> list[str]:
    """Those that did not report. A name with no domain matches one with a domain, if only one could."""
    names = {name.lower() for name in reported}
    short_names = {_short(name) for name in names}
    namesakes = Counter(_short(host) for host in {host.lower() for host in expected})

    def has_reported(host: str) -> bool:
        short = _short(host)
        return host in names or (namesakes[short] == 1 and short in (short_names if host == short else names))

    return [host for host in expected if not has_reported(host.lower())]


def _short(host: str) -> str:
    label = host.partition(".")[0]
    return host if label.isdigit() else label  # an address has no domain


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for one in ranges.split(","):
        match = _RANGE.fullmatch(one.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"[{ranges[:80]}] is not a rising range such as [001-128] or [1,3,5-8]")
        first, last = int(match[1]), int(match[2] or match[1])
        if len(numbers) + last - first >= MAX_HOSTS:
            raise ValueError(f"more than {MAX_HOSTS:,} hosts")
        numbers += (str(number).zfill(len(match[1])) for number in range(first, last + 1))
    return numbers


def _lines(argument: str) -> list[tuple[str, str]]:
    """Each line, after where it came from."""
    path = Path(argument)
    # A folder named after a host is common, and a long list is too long for a file name.
    is_file = len(argument) < 255 and path.exists() and not path.is_dir()
    if not (is_file or "/" in argument or argument.endswith(_FILE_SUFFIXES)):
        return [("--expect", line) for line in argument.splitlines()]
    text = read_data(path, _MAX_FILE_BYTES, "list of hosts")
    lines = [(f"{path}:{number}", line) for number, line in enumerate(text.splitlines(), 1)]
    return _host_column([pair for pair in lines if pair[1].partition("#")[0].strip()], path.suffix == ".csv")


def _host_column(lines: list[tuple[str, str]], is_csv: bool) -> list[tuple[str, str]]:
    """Of a table with headings, such as an inventory or the output of sinfo, only the hosts."""
    first = lines[0][1] if lines else ""
    delimiter = next((mark for mark in ",;\t" if mark in first), None)

    def cells(where: str, line: str) -> list[str]:
        try:
            return next(csv.reader([line], delimiter=delimiter)) if delimiter else line.split()
        except csv.Error as error:
            raise InputError(f"{where}: {error}") from None

    if len(first) > 1000:  # a list, and too long for the csv module
        return lines
    headings = [re.sub(r'[\s_"]', "", cell).lower() for cell in cells("", first)]
    wanted = [*sorted(_HEADINGS), *(sorted(_CSV_HEADINGS) if is_csv else [])]
    column = next((headings.index(heading) for heading in wanted if heading in headings), None)
    if column is None:
        return lines
    hosts = []
    for where, line in lines[1:]:
        row = cells(where, line)
        if len(row) != len(headings) and (delimiter or len(headings) > 1):
            raise InputError(f"{where}: {len(row)} columns, under {len(headings)} headings")
        hosts.append((where, row[column] if len(headings) > 1 else line))
    return hosts
