"""The hosts that a fleet should have, written as Slurm writes them: `gpu[001-128],login1`."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_gdrcopy.units import MIB

from .errors import InputError
from .usertext import read_text

MAX_HOSTS = 100_000
_MAX_FILE_BYTES = 8 * MIB
_WORD = re.compile(r"(?:[^\s,;\[]|\[[^\]]*\]?)+")
_PLAIN = re.compile(r"[\w.-]*", re.ASCII)
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_FILE_SUFFIXES = (".txt", ".csv", ".list", ".cfg", ".conf")


def expected_hosts(arguments: Sequence[str]) -> list[str]:
    """Each argument is a file of hosts, or a list of them."""
    hosts: dict[str, None] = {}
    for argument in arguments:
        found = 0
        for where, line in _lines(argument):
            try:
                names = expand(line.partition("#")[0])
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
    text = read_text(path, _MAX_FILE_BYTES, "list of hosts")
    return [(f"{path}:{number}", line) for number, line in enumerate(text.splitlines(), 1)]
