"""Wiring: which parts of the plugin a process needs, as a plain run, an xdist controller or an xdist worker."""

import dataclasses
import importlib
import os
import signal
import threading
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from ..markers import MARKERS
from ..node.site import unexamined_sites
from .collection import Collection
from .distribution import Controller, Follower, is_controller
from .judge import Judge
from .neighbours import Neighbours
from .output import Output
from .run import RUN, Run
from .runner import Runner
from .values import OptionError, Values

_PATHS = "report", "policy", "baseline", "library"


def activate(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    pytest.register_assert_rewrite("pytest_gdrcopy.conformance")
    config.pluginmanager.import_plugin("pytest_gdrcopy.fixtures")
    _end_on_sigterm(config)
    parts: list[object]
    if hasattr(config, "workerinput"):
        follower = Follower(config)
        run, parts = follower.run, [follower]
    else:
        run, parts = _lead(config)
    config.stash[RUN] = run
    parts += [run, Collection(config, run), Neighbours(config, run)]
    if not is_controller(config):
        parts.append(Runner(config, run))
    for part in parts:
        config.pluginmanager.register(part, f"gdrcopy-{type(part).__name__.lower()}")


def _lead(config: pytest.Config) -> tuple[Run, list[object]]:
    values = Values(lambda name: _look_up(config, name))
    _keep_the_baseline(values.look_up("baseline"), values.look_up("report"))
    # First of all, so that not even a usage error leaves an old report standing.
    output = Output(config, values.look_up("report"), bool(values.look_up("anonymize")), values.look_up("sim"))
    if config.getoption("usepdb", False) or config.getoption("trace", False):
        raise pytest.UsageError("--pdb and --trace cannot go with -p gdrcopy: tests run in a worker process")
    try:
        settings = values.settings()
        gate = _load_gate(values)
    except OptionError as error:
        raise pytest.UsageError(str(error)) from None
    if gate:
        settings = dataclasses.replace(settings, consumers=settings.consumers | gate.consumers)
    run = Run(settings, unexamined_sites(settings))
    parts: list[object] = [Controller(config, run)] if is_controller(config) else []
    return run, [*parts, Judge(config, run, output, gate)]


def _keep_the_baseline(baseline: str | None, folder: str | None) -> None:
    if baseline and folder and os.path.realpath(baseline) in map(os.path.realpath, (folder, f"{folder}/report.json")):
        raise pytest.UsageError("--gdr-report would overwrite --gdr-baseline; give the report another folder")


def _look_up(config: pytest.Config, name: str) -> Any:
    value, base = config.getoption(f"--gdr-{name}"), config.invocation_params.dir
    if value is None:
        value = config.getini(f"gdr_{name.replace('-', '_')}") or None
        value = ",".join(map(str, value)) if isinstance(value, list) else value  # as TOML invites
        base = config.inipath.parent if config.inipath else base
    if name not in _PATHS or value is None:
        return value
    if not value:
        raise pytest.UsageError(f"--gdr-{name} is empty; give it a path")
    path = base / os.path.expanduser(value)
    bare_name = name == "library" and os.sep not in value and not path.exists()  # for the loader to find
    return value if bare_name else str(path)


def _load_gate(values: Values) -> Any:
    policy, baseline = (path and Path(path) for path in map(values.look_up, ("policy", "baseline")))
    tolerance = values.tolerance()
    if tolerance is not None and not baseline:
        raise OptionError("--gdr-tolerance needs --gdr-baseline")
    if not (policy or baseline):
        return None
    try:
        return importlib.import_module("pytest_gdrcopy.reports.gate").Gate.load(policy, baseline, tolerance)
    except (importlib.import_module("pytest_gdrcopy.reports.errors").InputError, OSError) as error:
        raise OptionError(str(error)) from None


def _end_on_sigterm(config: pytest.Config) -> None:
    """End as on Ctrl-C, so that the workers are killed and the report is written."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise KeyboardInterrupt("SIGTERM")

    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGTERM, interrupt)
        config.add_cleanup(lambda: _restore(before))


def _restore(handler: Any) -> None:
    signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)
