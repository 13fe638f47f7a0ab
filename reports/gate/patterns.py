"""Patterns in a policy. Only `*` is special, because the IDs of cases are full of brackets."""

import fnmatch
import functools
import re
from collections.abc import Collection

from pytest_gdrcopy.results import figures
from pytest_gdrcopy.results.codes import CODES

from . import quantities
from .tables import unknown

# These names are the user's own, or depend on the job, so a mistake in one shows only when the rule is judged.
_OPEN_ENDED = figures.USER_PREFIX, figures.RACK_PREFIX


def matches(pattern: str, name: str) -> bool:
    return bool(_compiled(pattern).match(name))


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]").replace("?", "[?]")))


@functools.lru_cache(1 << 16)  # a fleet's nodes have the same cases
def matches_case(pattern: str, case_id: str) -> bool:
    """A pattern may leave out a case's file, its parameters, or everything but the file."""
    without_parameters, bracket, parameters = case_id.partition("[")
    file, _, test = without_parameters.partition("::")
    spellings = (case_id, without_parameters, test + bracket + parameters, test, file)
    return any(matches(pattern, spelling) for spelling in spellings)


def finding_pattern(value: object) -> str:
    return _checked(quantities.text(value), "finding code", CODES)


def measurement_pattern(value: object) -> str:
    pattern = quantities.text(value)
    return pattern if pattern.startswith(_OPEN_ENDED) else _checked(pattern, "measurement", figures.MEASUREMENTS)


def _checked(pattern: str, noun: str, known: Collection[str]) -> str:
    if not any(matches(pattern, name) for name in known):
        raise ValueError(unknown(noun, pattern, known))
    return pattern
