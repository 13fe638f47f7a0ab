"""The JSON Schema of `report.json`, made from the types that define the format.

After changing them, refresh the published file: python -m pytest_gdrcopy.reports.schema
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from pytest_gdrcopy.document import SCHEMA_VERSION, Report
from pytest_gdrcopy.node.facts import NodeFacts

from .files import write_atomically

SCHEMA_PATH = Path(__file__).with_name("report.schema.json")


def report_schema() -> dict[str, Any]:
    (_, node), definitions = msgspec.json.schema_components([Report, NodeFacts])
    report = definitions.pop("Report")
    report["properties"] |= {
        "schema_version": {"const": SCHEMA_VERSION},
        "node": node,
        "other_nodes": {"type": "array", "items": node},
    }
    definitions["Measurement"]["properties"]["median_ns"]["exclusiveMinimum"] = 0
    definitions["Measurement"]["properties"]["size"]["minimum"] = 0
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {**heading, **report, "title": "pytest-gdrcopy report", "$defs": definitions}


if __name__ == "__main__":
    write_atomically(SCHEMA_PATH, json.dumps(report_schema(), indent=2, sort_keys=True) + "\n")
