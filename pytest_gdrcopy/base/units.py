"""Sizes, times and rates, to and from text. Every unit that we print is unambiguous."""

import re

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
GPU_PAGE = 64 * KIB  # what gdrdrv pins and maps
GPU_BLOCK = 2 * MIB  # what CUDA allocates and frees

_SIZE = re.compile(r"(0x[0-9a-f]+)|([0-9]+)\s*(?:([kmgt])(?:ib?)?|b)?", re.IGNORECASE)


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def parse_size(text: str) -> int:
    """Read 131072, 128K, 128KiB or 0x20000. `KB` is refused: it means 1000 to some and 1024 to others."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 131072, 128K, 128KiB or 0x20000")
    hexadecimal, number, prefix = match.groups()
    if hexadecimal:
        return int(hexadecimal, 16)
    return int(number) << (10 * (1 + "kmgt".index(prefix.lower())) if prefix else 0)


def format_size(size: int) -> str:
    for name, unit in ("GiB", GIB), ("MiB", MIB), ("KiB", KIB):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
        if size >= 10 * unit and unit > KIB:
            return f"{size / unit:.1f} {name}"
    return f"{size} B"


def format_time(nanoseconds: float) -> str:
    if nanoseconds >= 100e9:
        return f"{nanoseconds / 1e9:,.0f} s"
    for name, unit in ("s", 1e9), ("ms", 1e6), ("us", 1e3):
        if nanoseconds >= unit * 0.9995:
            return f"{nanoseconds / unit:.3g} {name}"
    return f"{nanoseconds:.3g} ns"


def mib_per_second(size: int, nanoseconds: float) -> float:
    return size / MIB / (nanoseconds * 1e-9)
