"""A log, split into the runs that it holds."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..storage.errors import InputError
from .benchmark import BenchmarkReader
from .lines import Line, read_streams
from .runs import LoggedRun
from .sanity import SanityReader

_Reader = BenchmarkReader | SanityReader
_UNKNOWN_TOOL = "upstream"

# Searched for anywhere in a line, so that no prefix can hide a failure.
_FAILURE = re.compile(
    r'(?:Assertion|Check) ".*" failed at|CUDA error: CUDA_|CUDA error: cuda|gdr_open error|ERROR: TIMEOUT'
    r"|word content expected|check error: [0-9]+ different"  # copybw found wrong data, and went on
    r"|Error: Encountered an error or a test failure|pp_kernel launch failed"
    r"|(?:sanity|copybw|copylat|apiperf|pplat): (?:error while loading|(?:command )?not found|No such file)"
    r"|Segmentation fault|Bus error|Illegal instruction|\(core dumped\)"
    r"|srun: error: .* tasks? [-0-9,]+: (?:Exited with exit code|Killed|Aborted)"
)
_COMMAND = re.compile(r"(?:gdrcopy_|[ /]|^)(?:sanity|copybw|copylat|apiperf|pplat)(?: |$)")


def read_runs(path: Path) -> list[LoggedRun]:
    """Every run in the file, in the order in which they start."""
    runs = []
    for label, lines in read_streams(path).items():
        for run in _with_their_errors(_split(lines)):
            run.label = label
            runs.append(run)
    if not runs:
        raise InputError(f"{path}:1: no output of gdrcopy_sanity, copybw, copylat, apiperf or pplat was found")
    return sorted(runs, key=lambda run: run.start.number)


def _split(lines: list[Line]) -> Iterator[LoggedRun]:
    reader: _Reader | None = None
    command = ""
    strays: list[Line] = []  # failures outside any run: a tool can fail before its first line of output
    for line in lines:
        if _FAILURE.search(line.text) or _is_refusal(line, reader):
            (reader.run.errors if reader and _owns_failure(reader, line) else strays).append(line)
            if isinstance(reader, SanityReader) and not reader.ended:
                reader.read(line)
        elif kind := next((kind for kind in (SanityReader, BenchmarkReader) if kind.recognizes(line)), None):
            if reader is None or not isinstance(reader, kind) or reader.is_over_at(line):
                if reader:
                    yield reader.finish()
                reader = SanityReader(line) if kind is SanityReader else BenchmarkReader(line, command)
                if strays:
                    yield LoggedRun(strays[0], _UNKNOWN_TOOL, errors=strays)
                command, strays = "", []
            reader.read(line)
        elif reader and reader.claims(line):
            reader.read(line)
        elif _COMMAND.search(line.text):
            command = line.text
    if reader:
        yield reader.finish()
    if strays:
        yield LoggedRun(strays[0], _UNKNOWN_TOOL, errors=strays)


def _with_their_errors(runs: Iterator[LoggedRun]) -> list[LoggedRun]:
    """Without -v, the messages of sanity's failed tests come before any line that names the tool."""
    joined: list[LoggedRun] = []
    for run in runs:
        has_failed_tests = any(result.outcome == "failed" for result in run.results)
        if joined and joined[-1].tool == _UNKNOWN_TOOL and run.tool == SanityReader.tool and has_failed_tests:
            run.errors = joined.pop().errors + run.errors
        joined.append(run)
    return joined


def _is_refusal(line: Line, reader: _Reader | None) -> bool:
    """Inside a benchmark's run such a line is its own. Elsewhere it could be any program's."""
    return isinstance(reader, BenchmarkReader) and not reader.ended and line.text.startswith("ERROR: ")


def _owns_failure(reader: _Reader, line: Line) -> bool:
    """After its summary, sanity says once more that a test failed."""
    return not reader.ended or (isinstance(reader, SanityReader) and "Encountered an error" in line.text)
