"""Where a run's result goes: the report's folder, and the properties of pytest's own JUnit file."""

import dataclasses
import datetime
import importlib
import json
import shlex
import socket
import time
from pathlib import Path
from typing import Any

import pytest

from ..document import Node, Report, empty_report, nodes_of
from ..node.facts import NodeFacts


class Output:
    def __init__(self, config: pytest.Config, folder: str | None, anonymize: bool, simulated: object) -> None:
        self.note = ""
        self._config, self._anonymize = config, anonymize
        self._folder = Path(folder) if folder and not (config.option.collectonly or config.option.help) else None
        self._started = time.time()
        if self._folder:
            self._writer = importlib.import_module("pytest_gdrcopy.reports.writer")
            node = NodeFacts(socket.gethostname(), hostname=socket.gethostname(), simulated=bool(simulated))
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                blank = self.blank_report([dataclasses.asdict(node)])
                self._writer.write_placeholder(blank, self._folder, anonymize=anonymize)
            except OSError as error:
                raise pytest.UsageError(f"--gdr-report: cannot write to {folder}: {error.strerror}") from None

    def blank_report(self, nodes: list[Node]) -> Report:
        report = empty_report(nodes[0], "run", shlex.join(["pytest", *self._config.invocation_params.args]))
        report["other_nodes"] = nodes[1:]
        report["simulated"] = any(node["simulated"] for node in nodes)
        started = datetime.datetime.fromtimestamp(self._started, datetime.timezone.utc)
        report["started"] = started.isoformat(timespec="seconds")
        report["duration_s"] = round(time.time() - self._started, 3)
        return report

    def write(self, report: Report, benchmarks: dict[str, Any] | None) -> bool:
        self._describe_in_junit(report)
        if not self._folder:
            return True
        try:
            if benchmarks:
                write = importlib.import_module("pytest_gdrcopy.reports.files").write_atomically
                write(self._folder / "benchmarks.json", json.dumps(benchmarks, default=str))
            self._writer.write_report(report, self._folder, anonymize=self._anonymize)
        except OSError as error:
            self.note = f"the report could not be written: {error}"
            return False
        self.note = f"report: {self._folder / 'report.html'}"
        return True

    def _describe_in_junit(self, report: Report) -> None:
        properties = {"verdict": report["verdict"], "simulated": str(report["simulated"]).lower()}
        for node in nodes_of(report):
            for flavor in node["flavors"]:
                prefix = f"{node['name']}." if report["other_nodes"] else ""
                known = {field: value for field, value in flavor.items() if field != "name" and value is not None}
                for field, value in known.items():
                    properties[f"{prefix}{flavor['name']}.{field}"] = (
                        ",".join(value) if field == "defects" else str(value)
                    )
        for plugin in self._config.pluginmanager.get_plugins():
            if add := getattr(plugin, "add_global_property", None):
                for name, value in properties.items():
                    add(f"gdrcopy.{name}", value)
