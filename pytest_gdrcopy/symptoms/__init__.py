"""From a failed case to the finding that explains it."""

from .naming import finding_for
from .root_causes import by_root_cause

__all__ = ["by_root_cause", "finding_for"]
