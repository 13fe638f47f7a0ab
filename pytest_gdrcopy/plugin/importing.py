"""What has to be settled before the rest of the package is imported."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

import pytest


class _PlainFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        has_no_asserts = name.startswith("pytest_gdrcopy.") and not name.startswith("pytest_gdrcopy.conformance")
        return PathFinder.find_spec(name, path) if has_no_asserts else None


def check_install() -> None:
    if not PathFinder.find_spec("pytest_gdrcopy._native", sys.modules["pytest_gdrcopy"].__path__):
        raise pytest.UsageError("a checkout hides the installed pytest-gdrcopy; run `pytest`, not `python -m pytest`")


def rewrite_only_the_cases() -> None:
    """pytest rewrites the asserts of a plugin's whole package, and on a read-only install does so in every run."""
    if _PlainFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PlainFinder)
