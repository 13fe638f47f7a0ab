"""From a failed case to the finding that explains it."""

import re
from collections.abc import Iterable

import pytest

from pytest_gdrcopy.gdr import GdrError
from pytest_gdrcopy.results.codes import CODES
from pytest_gdrcopy.results.codes.cases import CaseCode
from pytest_gdrcopy.results.findings import Defect, Finding, merged
from pytest_gdrcopy.target import Target


def finding_for(
    item: pytest.Item, target: Target, error: BaseException | None, message: str, *, in_suite: bool
) -> Finding | None:
    """Called in the worker with what the case raised, or in the pytest process with how the worker died."""
    mark = item.get_closest_marker("gdr_diagnoses")
    if isinstance(error, Defect):
        code = error.code
    elif isinstance(error, GdrError) and error.hint and error.errno and not in_suite:
        code = CaseCode.MISUSE
    elif mark and re.search(mark.args[1], message):
        code = CODES[mark.args[0]]
    else:
        return None
    return target.finding(code, message, case=item.nodeid)


def by_root_cause(findings: Iterable[Finding]) -> list[Finding]:
    """A run's findings as its report lists them."""
    return merged(findings)
