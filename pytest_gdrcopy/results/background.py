"""Findings that need no attention now. A policy still sees them; a summary folds them away."""

from .codes.defects import DefectCode
from .findings import Finding

# Every node with that backend has these, and no release fixes them.
_WITHOUT_A_FIX = DefectCode.HANDLE_LOOKUP, DefectCode.DMABUF_CALLS


def is_background(finding: Finding) -> bool:
    return finding.severity == "info" or (finding.severity == "warning" and finding.code in _WITHOUT_A_FIX)
