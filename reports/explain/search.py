"""Finding the known errors in a job's output."""

import errno
import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..logs.lines import MAX_LOG_BYTES, clean_blocks
from ..logs.patterns import any_of
from ..storage.usertext import read_data
from .meanings import Meaning, with_errno
from .messages import MESSAGES

_ANY = any_of(*(message.pattern for message in MESSAGES))
_ERRNO_OF = {os.strerror(number): number for number in errno.errorcode}
_QUOTED = 200  # characters on each side of the message


@dataclass
class LoggedError:
    program: str
    meaning: Meaning
    where: str  # of the first line
    line: str
    count: int = 0


def find_errors(paths: Iterable[Path]) -> list[LoggedError]:
    """Each once, however many ranks printed it, in the order in which they first appear."""
    found: dict[tuple[str, str], LoggedError] = {}
    for path in paths:
        _search(path, found)
    return list(found.values())


def _search(path: Path, found: dict[tuple[str, str], LoggedError]) -> None:
    for number, block in clean_blocks(read_data(path, MAX_LOG_BYTES, "log", holes=True)):
        end = 0
        while match := _ANY.search(block, end):
            if (end := block.find("\n", match.end())) < 0:
                end = len(block)
            program, meaning = _recognize(match[0])
            if (key := (program, meaning.text)) not in found:
                start = max(block.rfind("\n", 0, match.start()) + 1, match.start() - _QUOTED)
                line = number + block.count("\n", 1, start)
                found[key] = LoggedError(
                    program, meaning, f"{path}:{line}", block[start : min(end, match.end() + _QUOTED)]
                )
            found[key].count += 1


@functools.lru_cache(maxsize=1024)
def _recognize(text: str) -> tuple[str, Meaning]:
    match, index = next((match, index) for pattern, index in _starting_with(text[0]) if (match := pattern.match(text)))
    message = MESSAGES[index]
    return message.program, with_errno(message.meaning, _errno(match[1]) if match.lastindex else None)


@functools.cache
def _starting_with(first: str) -> list[tuple[re.Pattern[str], int]]:
    return [
        (re.compile(message.pattern), index) for index, message in enumerate(MESSAGES) if message.pattern[0] == first
    ]


def _errno(text: str) -> int | None:
    """Some programs negate it."""
    digits = re.search("[0-9]+", text)
    number = int(digits[0]) if digits else _ERRNO_OF.get(text)
    return number if number and number < 1000 else None
