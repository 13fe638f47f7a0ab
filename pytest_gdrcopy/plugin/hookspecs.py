"""How the plugin reaches the layer above it, which judges a run and writes its report. The hooks are private."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_gdrcopy.results.facts import NodeFacts
    from pytest_gdrcopy.results.findings import Finding

    from .run import Run


def pytest_gdrcopy_starting(config: pytest.Config) -> None:
    """A run begins. Its arguments are not checked yet, and no conftest is loaded."""


def pytest_gdrcopy_configure(config: pytest.Config, run: "Run") -> None:
    """The settings are checked, and no node has been examined."""


def pytest_gdrcopy_progress(config: pytest.Config, nodes: "list[NodeFacts]", findings: "list[Finding]") -> None:
    """What the report should say if the run is killed now."""
