"""Reading a `report.json` that may be damaged, edited by hand, or newer than we are."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pytest_gdrcopy.results.parts import reconciled
from pytest_gdrcopy.results.report import SCHEMA_VERSION, Report
from pytest_gdrcopy.units import MIB

from .errors import InputError
from .usertext import read_text

REPORT_NAME = "report.json"
MAX_REPORT_BYTES = 64 * MIB

_T = TypeVar("_T")
_LEADING_VERSION = re.compile(r'\s*\{\s*"schema_version"\s*:\s*([0-9]{1,9})\s*[,}]')
_PUNCTUATION = re.compile(r"[\s,:]*")


class NotAReport(InputError):
    """Sound JSON of some other kind."""


class _Misfit(Exception):
    """A value that the format does not allow, and the path to it, such as `$.cases[3].outcome`."""

    def __init__(self, where: str, cause: str) -> None:
        super().__init__(f"{where}: {cause}")
        self.where = where


def load_report(path: Path) -> Report:
    """The report in this file or folder, with every key present and no verdict that its rows belie."""
    if path.is_dir():
        path = path / REPORT_NAME
    text = read_text(path, MAX_REPORT_BYTES, "report")
    if not text or text.isspace():
        raise InputError(f"{path}:1: the file is empty")
    if leading := _LEADING_VERSION.match(text):
        _check_version(path, int(leading[1]))
    document = _parse(path, text)
    if not isinstance(document, dict) or "schema_version" not in document:
        raise NotAReport(f"{path}:1: not a pytest-gdrcopy report: it has no schema_version")
    _check_version(path, document["schema_version"])
    try:
        report = _validate_leniently(document, text)
    except _Misfit as misfit:
        raise InputError(f"{path}:{_line_of(text, misfit.where)}: {misfit}") from None
    return reconciled(report)


def _parse(path: Path, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        pass  # the standard parser is slower, but it tells the line, and it reads NaN and lone surrogates
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the file is cut short" if cut else f"{error.msg} (column {error.colno})"
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {cause}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}:1: not a report: it nests too deeply, or has an endless number") from None


def _check_version(path: Path, version: object) -> None:
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InputError(
            f"{path}:1: schema_version {version} is newer than the {SCHEMA_VERSION} that this release reads; "
            "upgrade pytest-gdrcopy"
        )
    if version != SCHEMA_VERSION:
        raise InputError(f"{path}:1: schema_version is {version!r:.40}, and should be {SCHEMA_VERSION}")


def _validate_leniently(document: dict[str, Any], text: str) -> Report:
    """To JSON Schema 1.0 is an integer, and some tools write every number so."""

    def number(digits: str) -> float:
        value = float(digits)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    try:
        return _validate(document)
    except _Misfit as misfit:
        if "got `float`" not in str(misfit):
            raise
    return _validate(json.loads(text, parse_float=number))


def _validate(document: dict[str, Any]) -> Report:
    report = _convert(document, Report, "$")
    names = {report.node.name}
    for index, node in enumerate(report.other_nodes):
        if node.name in names:
            raise _Misfit(f"$.other_nodes[{index}].name", f"two nodes are named {node.name!r}")
        names.add(node.name)
    return report


def _convert(value: object, kind: type[_T], where: str) -> _T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, inner = str(error).partition(" - at `$")
        raise _Misfit(where + inner.rstrip("`"), cause[:200]) from None
    except (OverflowError, UnicodeError) as error:
        raise _Misfit(where, str(error)[:200]) from None


def _line_of(text: str, where: str) -> int:
    """The line on which the value at a path starts, or else the last value on the way to it."""
    decode = json.JSONDecoder().raw_decode

    def next_token(position: int) -> int:
        punctuation = _PUNCTUATION.match(text, position)
        return punctuation.end() if punctuation else position

    found = next_token(0)
    for wanted_key, wanted_index in re.findall(r"\.(\w+)|\[([0-9]+)\]", where):
        if text[found] != ("{" if wanted_key else "["):
            break
        position, index = next_token(found + 1), 0
        while text[position] not in "]}":
            key = None
            if wanted_key:
                key, end = decode(text, position)
                position = next_token(end)
            if key == wanted_key or str(index) == wanted_index:
                found = position
                break
            position, index = next_token(decode(text, position)[1]), index + 1
    return text.count("\n", 0, found) + 1
