"""pytest rewrites the asserts of a plugin's whole package, and on a read-only install does so in every run."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class _PlainFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        has_no_asserts = name.startswith("pytest_gdrcopy.") and not name.startswith("pytest_gdrcopy.conformance")
        return PathFinder.find_spec(name, path) if has_no_asserts else None


def rewrite_only_the_cases() -> None:
    if _PlainFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PlainFinder)
