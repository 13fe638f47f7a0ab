"""A saved log as the programs wrote it: one stream of bare lines for each rank or host."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pytest_gdrcopy.units import MIB

from ..storage.errors import InputError
from ..storage.usertext import read_data

MAX_LOG_BYTES = 16 * MIB
_LONGEST_LINE = 1000  # upstream's are under 300; the cut keeps the patterns quick on any file

_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][A-Z0-9])")
_ODD_SPACES = str.maketrans({"\u200b": None, "\u2060": None})
_CLOCK = r"[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?: ?[AP]M)?(?:Z| ?[+-][0-9]{2}:?[0-9]{2}| UTC| GMT)?"
_DATE = r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}[T _]|(?:[A-Z][a-z]{2} )?[A-Z][a-z]{2} [0-9]{1,2} "
_TIME_STAMP = re.compile(
    rf"(?<![\w:.])(?:[\[(]? ?(?:{_DATE})?{_CLOCK}(?: [0-9]{{4}}(?=[\])<]))?[\])]?"  # ISO, syslog, ts, mpirun
    r"|^\[ ?[0-9]+\.[0-9]+s?\]|^1[0-9]{9}(?:\.[0-9]+)?(?= ))"  # seconds since boot, or since 1970
    r"(?::| -| \|)?(?= |$|[<\[A-Za-z&])"
)
_STREAM_NAME = re.compile(r"<std(?:out|err)>|^std(?:out|err) [FP] |^[0-9]{2}[OE](?:\+| )")  # Open MPI, CRI, GitLab
_RANK = re.compile(r"[0-9]{1,6}:(?= |$)|\[[0-9]{1,6}(?:,[0-9]{1,6})?\]:?")
# Lines that every tool prints early. Whatever stands before one of them is a launcher's label.
_FIRST_WORDS = re.compile(
    r"(.*?[ :|\]>])(?:GPU id: ?[0-9]+;? name:.*|selecting device [0-9]+|&&&& RUNNING \w+"
    r"|Total: [0-9]+, Passed: .*[0-9]|Running suite\(s\): Sanity)"
)


@dataclass(frozen=True)
class Line:
    path: Path
    number: int
    text: str  # without its prefixes, and with single spaces
    unterminated: bool = False  # the file ends within it, so it may be cut short

    @property
    def where(self) -> str:
        return f"{self.path}:{self.number}"

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.where}: {cause}")


def read_streams(path: Path) -> dict[str, list[Line]]:
    """The lines that are not blank, by the label in front of them; "" for those that have none."""
    text = _TERMINAL_CODES.sub("", read_data(path, MAX_LOG_BYTES, "log")).translate(_ODD_SPACES)
    texts = [_without_stamps(line) for line in text.split("\n")]
    labels = {match[1].strip() for line in texts if (match := _FIRST_WORDS.fullmatch(line))}
    lengths = sorted(set(map(len, labels)), reverse=True)
    streams = defaultdict(list)
    for number, line in enumerate(texts, 1):
        label = next((line[:length] for length in lengths if line[:length] in labels), "")
        if not label and (rank := _RANK.match(line)):  # a rank that failed before it said anything else
            label = rank[0]
        if bare := line[len(label) :].strip():
            streams[label.strip(" :|[]<>#")].append(Line(path, number, bare, number == len(texts)))
    return dict(streams)


def _without_stamps(line: str) -> str:
    line = " ".join(line.split())[:_LONGEST_LINE]
    return " ".join(_STREAM_NAME.sub("", _TIME_STAMP.sub("", line).strip()).split())
