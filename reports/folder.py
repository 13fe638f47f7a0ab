"""Claiming a report's folder, so that two runs never overwrite each other."""

import errno
import fcntl
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from pytest_gdrcopy.options import values

from . import publish
from .storage.errors import InputError

_LOCK = ".lock"


class _Node(msgspec.Struct):
    name: str
    hostname: str | None
    simulation: str | None = None


class _Author(msgspec.Struct):
    """The little of a report that tells whose it is."""

    node: _Node
    other_nodes: list[msgspec.Raw]
    command: str
    verdict: str
    started: str | None


def claim(folder: Path, node_name: str) -> ExitStack:
    """Closing the result gives the folder up."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        lock = held.enter_context((folder / _LOCK).open("a"))
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):  # any other error: the file system has no locks
                advice = "give each run a folder of its own, such as reports/{node}"
                raise InputError(f"another run is writing to {folder}; {advice}") from None
        held.callback((folder / _LOCK).unlink, missing_ok=True)
        if (author := _author_of(folder / publish.JSON)) not in (None, node_name):
            _set_aside(folder, folder / str(author))
        return held.pop_all()


def _author_of(path: Path) -> str | None:
    """None for a report that is absent, damaged, or about other hosts than the one that wrote it.

    An anonymized one could be anybody's, so it has a name of its own if it failed.
    """
    with suppress(OSError, ValueError, msgspec.DecodeError):
        report = msgspec.json.decode(path.read_bytes(), type=_Author)
        node = report.node
        if node.hostname and not report.other_nodes and "--tx" not in report.command:
            return values.node_name(node.hostname if node.name == f"sim-{node.simulation}" else node.name)
        if not node.hostname and report.verdict == "fail":
            return "anonymous-" + re.sub("[^0-9]", "", report.started or "")[:14]
    return None


def _set_aside(folder: Path, aside: Path) -> None:
    """Another node's failure must not vanish under our pass. `merge` searches subfolders, and so still counts it."""
    aside.mkdir(exist_ok=True)
    for name in publish.JSON, publish.JUNIT, publish.HTML, publish.BENCHMARKS, publish.METRICS, publish.STATUS:
        with suppress(FileNotFoundError):
            os.replace(folder / name, aside / name)
