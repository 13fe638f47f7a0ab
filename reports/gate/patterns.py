"""Patterns in a policy. Only `*` is special, because the IDs of cases are full of brackets."""

import fnmatch
from collections.abc import Collection

from pytest_gdrcopy.results import figures
from pytest_gdrcopy.results.codes import CODES

from . import quantities
from .tables import unknown

_PEER_METHODS = ["memcpy"] + [f"kernel_{bits}bit_{threads}" for bits in (32, 64, 128) for threads in (32, 128, 512)]
MEASUREMENTS = (
    *figures.CUMEMCPY_OF,
    *figures.CUMEMCPY_OF.values(),
    *figures.API_CALLS,
    figures.PING_PONG,
    figures.PING_PONG_HOST,
    *(f"{figures.PEER_PREFIX}{way}_{method}" for way in ("write", "read") for method in _PEER_METHODS),
)


def matches(pattern: str, name: str) -> bool:
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def matches_case(pattern: str, case_id: str) -> bool:
    """A pattern may leave out a case's file, its parameters, or everything but the file."""
    without_parameters, bracket, parameters = case_id.partition("[")
    file, _, test = without_parameters.partition("::")
    spellings = (case_id, without_parameters, test + bracket + parameters, test, file)
    return any(matches(pattern, spelling) for spelling in spellings)


def finding_pattern(value: object) -> str:
    return _checked(quantities.text(value), "finding code", CODES)


def measurement_pattern(value: object) -> str:
    return _checked(quantities.text(value), "measurement", MEASUREMENTS)


def _checked(pattern: str, noun: str, known: Collection[str]) -> str:
    if not any(matches(pattern, name) for name in known):
        raise ValueError(unknown(noun, pattern, known))
    return pattern
