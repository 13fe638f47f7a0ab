"""The words that go with a verdict wherever it is shown."""

from pytest_gdrcopy.results.report import Report


def caveats(report: Report) -> list[str]:
    words = {
        "SIMULATED": report.simulated,
        "IMPORTED": report.source == "import",
        "INCOMPLETE": not report.complete,
        "PARTIAL": report.complete and report.scope and report.scope.partial,
    }
    return [word for word, holds in words.items() if holds]
