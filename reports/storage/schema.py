"""The JSON Schema of `report.json`, made from the types that define the format.

After changing them, refresh the published file: python -m pytest_gdrcopy.reports.storage.schema
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from pytest_gdrcopy.results.report import SCHEMA_VERSION, Report

from .files import write_atomically

SCHEMA_PATH = Path(__file__).with_name("report.schema.json")


def report_schema() -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([Report])
    report = definitions.pop("Report")
    report["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {**heading, **report, "title": "pytest-gdrcopy report", "$defs": definitions}


if __name__ == "__main__":
    write_atomically(SCHEMA_PATH, json.dumps(report_schema(), indent=2, sort_keys=True) + "\n")
