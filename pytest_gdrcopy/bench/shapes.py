"""The space of copies that the timed cases cover, and words for the part of it in which something went wrong."""

import functools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE, KIB, MIB, format_size

LINE = 64
SMALL = 17 * KIB  # up to here, copies are quick enough to repeat many times
Alignment = tuple[int, int]  # past the start of a cache line: in the mapping, and on the host

# Each routine is entered at some of these and passed over at others.
_ALIGNMENTS = (0, 0), (0, 1), (1, 0), (4, 4), (8, 0), (16, 16), (32, 8), (48, 0), (61, 3)
_EDGES = (1, 2, 3, 4, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 100)
_EDGES_ABOVE = tuple(size for n in range(7, 15) for size in ((1 << n) - 1, 1 << n, (1 << n) + 4, 3 << n - 2))
_LARGE = 32 * KIB, 64 * KIB, 128 * KIB + 1, 256 * KIB, 512 * KIB + 36, MIB, 2 * MIB + 64, 4 * MIB + 1, 8 * MIB
_SAMPLE_SIZES, _SAMPLE_ALIGNMENTS = (1, 4, 8, 24, 64, 100, KIB, 4100, 16 * KIB), ((0, 0), (1, 3), (16, 8))
_ENOUGH_TO_TELL = 16  # among fewer shapes, some condition would fit by chance


class Shape(NamedTuple):
    size: int
    offset: int = 0  # in the mapping
    host_offset: int = 0  # from the start of a page

    def __str__(self) -> str:
        return f"{size_text(self.size)} at offset {self.offset:#x}"


def size_text(size: int) -> str:
    odd = size % KIB if size > SMALL else 0
    return format_size(size - odd) + f" + {odd} B" * bool(odd)


def placed(sizes: Iterable[int], alignments: Sequence[Alignment], length: int, seed: int = 0) -> list[Shape]:
    """Each size at each alignment, somewhere in `length` bytes: at their start or end, over a boundary, or anywhere."""
    chance, shapes = random.Random(seed), []
    for size in sizes:
        last = (length - size) // LINE * LINE - LINE
        places = [at for at in (0, 4096 - LINE, GPU_PAGE - LINE, GPU_PAGE, GPU_BLOCK - LINE, last) if 0 <= at <= last]
        starts = chance.choices([*places, 0, None], k=len(alignments)) if places else ()
        for at, (offset, host_offset) in zip(starts, alignments, strict=False):
            start = int(chance.random() * last) // LINE * LINE if at is None else at
            shapes.append(Shape(size, start + offset, host_offset))
    return shapes


@functools.lru_cache(maxsize=4)
def small_shapes(length: int, seed: int = 0) -> list[Shape]:
    """Every size up to two cache lines, and at many alignments the sizes at and beside each routine's edges."""
    shapes = placed((*_EDGES, *_EDGES_ABOVE), _ALIGNMENTS, length, seed)
    between, chance = [size for size in range(1, 2 * LINE) if size not in _EDGES], random.Random(seed)
    shapes += placed(between, [(0, 0)], length, seed)
    anywhere = placed(between, [(0, 0)], length, seed + 1)
    return shapes + [Shape(size, at + chance.randrange(LINE), chance.randrange(LINE)) for size, at, _ in anywhere]


def sample_shapes(length: int, seed: int = 0) -> list[Shape]:
    return placed(_SAMPLE_SIZES, _SAMPLE_ALIGNMENTS, length, seed)


def large_shapes(length: int, seed: int = 0, *, each_alignment_to: int) -> list[Shape]:
    """By rising size. Above `each_alignment_to`, the sizes take turns at the alignments."""
    alignments = (0, 0), (1, 0), (0, 1), (40, 8)
    return [
        shape
        for turn, size in enumerate(reversed(_LARGE), seed)
        for shape in placed(
            [size], alignments if size <= each_alignment_to else [alignments[turn % 4]], length, seed + turn
        )
    ][::-1]


def large_ragged_shapes(length: int, seed: int = 0) -> list[Shape]:
    """Many of each order of size, and all ending inside a cache line, which the CPU can hold back."""
    sizes = [(KIB << n) + 4 * n for n in range(5, 12)]
    return [
        shape
        for size in sizes
        for shape in placed([size], [(0, 0), (1, 0), (0, 1), (48, 8)] * (3 if size < 512 * KIB else 1), length, seed)
    ]


def _unaligned(side: str, unit: int) -> Callable[[Shape], bool]:
    return lambda shape: getattr(shape, side) % unit != 0


def _crosses(unit: int) -> Callable[[Shape], bool]:
    return lambda shape: shape.offset % unit + shape.size > unit


_CONDITIONS: dict[str, Callable[[Shape], bool]] = {
    **{f"the mapping's address is not a multiple of {n}": _unaligned("offset", n) for n in (64, 32, 16, 8, 4)},
    **{f"the host's address is not a multiple of {n}": _unaligned("host_offset", n) for n in (64, 32, 16, 8)},
    "the copy ends inside a cache line": lambda s: (s.offset + s.size) % LINE != 0,
    "the copy starts or ends inside a cache line": lambda s: (s.offset | s.size) % LINE != 0,
    "the copy starts on a cache line": lambda s: s.offset % LINE == 0,
    "the copy is of whole cache lines": lambda s: (s.offset | s.size) % LINE == 0,
    "the copy crosses a 4 KiB boundary": _crosses(4096),
    "the copy crosses a 64 KiB boundary": _crosses(GPU_PAGE),
    "the copy starts beyond the mapping's first 64 KiB": lambda s: s.offset >= GPU_PAGE,
    "the copy starts beyond the mapping's first MiB": lambda s: s.offset >= MIB,
}


def describe(wrong: Sequence[Shape], tried: Iterable[Shape]) -> str:
    """Their range of sizes, and what sets them apart from the others in that range."""
    least, most, tried = min(wrong).size, max(wrong).size, set(tried)
    end = "up" if most == max(tried).size else f"to {size_text(most)}"
    sizes = f"at {size_text(least)}" if least == most else f"from {size_text(least)} {end}"
    alike, bad = {shape for shape in tried if least <= shape.size <= most}, set(wrong)
    if len(bad) >= 0.8 * len(alike):
        return f"{sizes}, at every alignment"
    name, misfits = min(
        ((name, len(bad ^ set(filter(holds, alike)))) for name, holds in _CONDITIONS.items()), key=lambda fit: fit[1]
    )
    if len(alike) >= _ENOUGH_TO_TELL and misfits <= min(len(bad), len(alike) - len(bad)) / 3:
        return f"{sizes}, where {name}"
    return f"{sizes}, in {len(bad)} of the {len(alike)} shapes that were tried there"
