"""The one place that decodes a text file of the user's, however it was saved."""

import codecs
import re
from pathlib import Path

from pytest_gdrcopy.units import format_size

from .errors import InputError

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_PLAIN_RUN = re.compile(rb"[\t\n\r -~]{24}")
_WINDOWS_1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
_ARCHIVES = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")


def read_text(path: Path, limit: int, noun: str) -> str:
    """The file's text, with plain newlines and no byte-order marks. `noun` says what the file should be."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)  # not by its size, which a pipe does not tell
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path}: larger than {format_size(limit)}, the limit for a {noun}")
    if data.startswith(_ARCHIVES):
        raise InputError(f"{path}:1: the file is compressed; unpack it first")
    # Files that were joined keep a mark each, and a terminal's recording ends its lines in CR CR LF.
    text = _decode(path, data).replace("\ufeff", "")
    for line_end in "\r\r\n", "\r\n", "\r":
        text = text.replace(line_end, "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: a NUL byte: the file is damaged, mixes encodings, or is not a {noun}")
    return text


def _decode(path: Path, data: bytes) -> str:
    encoding = _wide_encoding(data)
    # Read as UTF-16, a part in plain ASCII would turn into ideographs, and be lost without a word.
    if encoding and (plain := _PLAIN_RUN.search(data)):
        line = data.count(b"\n", 0, plain.start()) + 1
        raise InputError(f"{path}:{line}: the file mixes {encoding.upper()} with 8-bit text; save it in one")
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is None:
            # Keys and figures are ASCII in every code page, so a wrong guess can only garble free text.
            return data.decode("utf-8", "surrogateescape").translate(_WINDOWS_1252)
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise InputError(f"{path}:{line}: not {encoding.upper()} text: {error.reason}") from None


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows as a zero beside nearly every ASCII character.
    start = data[:256]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) // 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
