import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from xml.etree import ElementTree

import jsonschema
import pytest

from pytest_gdrcopy.reports.cli import merge as merge_command
from pytest_gdrcopy.reports.cli.main import main
from pytest_gdrcopy.reports.storage.schema import fleet_schema

from . import builders

NOW = datetime(2026, 2, 1, tzinfo=timezone.utc)  # a month after the builders' runs
validate_fleet = jsonschema.Draft202012Validator(fleet_schema()).validate


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys: pytest.CaptureFixture[str]) -> Callable[..., Ran]:
    """Run `pytest-gdrcopy` with these arguments."""

    def run(*arguments: object) -> Ran:
        status = main([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def merge(command, tmp_path, monkeypatch):
    """Merge these reports, check that every file tells the same verdict, and give `fleet.json` with the others."""
    monkeypatch.setattr(merge_command, "_now", lambda: NOW)
    out = tmp_path / "out"

    def run(reports, *options):
        for number, report in enumerate(reports):
            builders.save(report, tmp_path / "in" / str(number) / "report.json")
        ran = command("merge", tmp_path / "in", *options, "-o", out)
        fleet = json.loads((out / "fleet.json").read_text())
        validate_fleet(fleet)
        junit = ElementTree.parse(out / "junit.xml").getroot()
        html = (out / "fleet.html").read_text()
        assert ran.status == {"pass": 0, "fail": 1, "inconclusive": 75}[fleet["verdict"]]
        assert (junit.get("failures") == junit.get("errors") == "0") == (fleet["verdict"] == "pass")
        assert f"<h1>{fleet['verdict'].upper()}" in html
        with (out / "fleet.csv").open(newline="") as file:
            return fleet | {"html": html, "csv": list(csv.DictReader(file)), "ran": ran}

    return run
