"""Imported logs of upstream's tools."""

from pytest_gdrcopy.results.findings import Code, Spec


class LogCode(Code):
    LOG_CUT_SHORT = Spec(
        "log-cut-short",
        "inconclusive",
        "A log holds only part of a run",
        "Import the tool's whole, unedited output, or run it again.",
    )
    LOG_HAS_GAPS = Spec(
        "log-has-gaps",
        "warning",
        "A log lacks some of its tool's results",
        "Import the tool's whole, unedited output, or run it again.",
    )
