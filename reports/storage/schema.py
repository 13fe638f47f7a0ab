"""The JSON Schemas of `report.json` and `fleet.json`, made from the types that define them.

After changing those, refresh the published files: python -m pytest_gdrcopy.reports.storage.schema
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from pytest_gdrcopy.results.report import SCHEMA_VERSION, Report

from ..fleet.document import FLEET_SCHEMA_VERSION, Fleet
from .files import write_atomically

SCHEMA_PATH = Path(__file__).with_name("report.schema.json")
FLEET_SCHEMA_PATH = Path(__file__).with_name("fleet.schema.json")


def report_schema() -> dict[str, Any]:
    return _schema(Report, "schema_version", SCHEMA_VERSION)


def fleet_schema() -> dict[str, Any]:
    return _schema(Fleet, "fleet_schema_version", FLEET_SCHEMA_VERSION)


def _schema(kind: type, version_key: str, version: int) -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([kind])
    top = definitions.pop(kind.__name__)
    top["properties"][version_key] = {"const": version}
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {**heading, **top, "title": f"pytest-gdrcopy {kind.__name__.lower()}", "$defs": definitions}


if __name__ == "__main__":
    for path, schema in (SCHEMA_PATH, report_schema()), (FLEET_SCHEMA_PATH, fleet_schema()):
        write_atomically(path, json.dumps(schema, indent=2, sort_keys=True) + "\n")
