"""Finding saved reports under a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ..publish import HTML, JSON


def json_files_under(top: Path, unreadable: Callable[[OSError], None]) -> Iterator[Path]:
    """At any depth, through links, and not in hidden folders."""
    visited = set()
    for folder, folders, names in os.walk(top, onerror=unreadable, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in visited else sorted(name for name in folders if not name.startswith("."))
        visited.add(real)
        if HTML in names and JSON not in names:
            yield Path(folder, JSON)  # it was lost, which reading it will tell
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".json") and not name.startswith("."))
