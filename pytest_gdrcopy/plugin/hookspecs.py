"""How the plugin reaches the layer above it, which judges a run and writes its report. Both hooks are private."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .run import Run


def pytest_gdrcopy_starting(config: pytest.Config) -> None:
    """A run begins. Its arguments are not checked yet, and no conftest is loaded."""


def pytest_gdrcopy_configure(config: pytest.Config, run: "Run") -> None:
    """The settings are checked, and no node has been examined."""
