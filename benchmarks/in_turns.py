"""A plugin that runs upstream's tools between the rounds of our benchmarks, and logs both sides' medians.

A shared host's speed drifts within the second that a tool takes to start, so again.so keeps each one running.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from pytest_gdrcopy.base.units import KIB, MIB
from pytest_gdrcopy.bench.rounds import Benchmark
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.reports.logs.assembly import assemble
from pytest_gdrcopy.reports.logs.reading import read_runs
from pytest_gdrcopy.results.figures import READ, WRITE


class Turn(NamedTuple):
    command: str
    call: str
    sizes: range  # whose figures count
    after: int  # it runs after our round of this size


SHORT, LONG = range(64 * KIB + 1), range(64 * KIB + 1, 16 * MIB + 1)
TURNS = (
    Turn("gdrcopy_copylat -s 65536 -r 1", WRITE, SHORT, 256),
    Turn("gdrcopy_copylat -w 100 -r 1", WRITE, LONG, MIB),  # its usual 10,000 writes would take half a minute
    Turn("gdrcopy_copybw", WRITE, LONG, 64 * KIB),
    Turn("gdrcopy_copylat -s 65536 -w 1", READ, SHORT, 256),
    Turn("gdrcopy_copylat -w 1 -r 5", READ, LONG, MIB),
)
FOLDER = Path(os.environ["TURNS_FOLDER"])
_running: dict[Turn, "subprocess.Popen[str]"] = {}
_run_round = Benchmark.run_round


def _output_of(turn: Turn) -> str:
    if turn not in _running:
        tool, *options = turn.command.split()
        environment = os.environ | {"LD_PRELOAD": f"{FOLDER / 'again.so'} {os.environ.get('LD_PRELOAD', '')}"}
        command, pipe = [Path(os.environ["UPSTREAM_TOOLS"], tool), *options], subprocess.PIPE
        _running[turn] = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)
    requests, lines, output = _running[turn].stdin, _running[turn].stdout, ""
    assert requests and lines
    print(end=".", file=requests, flush=True)
    for line in lines:
        if line == "\f\n":
            return output
        output += line
    raise RuntimeError(f"{turn.command} ended early:\n{output}")


def _log(*row: object) -> None:
    with open(FOLDER / "turns.jsonl", "a") as log:
        print(json.dumps(row), file=log)


def _run_round_and_tools(self: Benchmark, gpu_session: GpuSession) -> None:
    _run_round(self, gpu_session)
    ((ours, _),), number = self.rounds[-1], len(self.rounds)
    _log(number, "ours", ours.name, ours.size, ours.median_ns)
    for turn in TURNS:
        if (turn.call, turn.after) == (ours.name, ours.size):
            (log := FOLDER / "tool.log").write_text(_output_of(turn))
            for theirs in assemble(read_runs(log), "", "").measurements:
                if theirs.name == turn.call and theirs.size in turn.sizes:
                    _log(number, turn.command.split()[0], theirs.name, theirs.size, theirs.median_ns)


Benchmark.run_round = _run_round_and_tools  # type: ignore[method-assign]
