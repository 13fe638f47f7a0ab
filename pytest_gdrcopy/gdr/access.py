"""Looking at addresses that may no longer be mapped."""

import signal
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

from pytest_gdrcopy.native import _native, _sweeping
from pytest_gdrcopy.native.hostmem import Bytes, contiguous, locate

_STRIDE = 4096  # the smallest host page
_WORD = 8


@dataclass(frozen=True, repr=False)
class Probe:
    """The first word of each 4 KiB, and the last word of all."""

    offsets: list[int]
    _words: bytes  # the last one ends where the mapping does
    _signals: bytes  # 0 for a word that was read

    @cached_property
    def samples(self) -> dict[int, bytes | signal.Signals]:
        """By offset: the word's bytes, or the signal raised."""
        return {
            offset: signal.Signals(number) if number else self._words[index * _WORD : (index + 1) * _WORD]
            for index, (offset, number) in enumerate(zip(self.offsets, self._signals, strict=True))
        }

    @property
    def signals(self) -> set[signal.Signals]:
        return {signal.Signals(number) for number in set(self._signals) if number}

    @property
    def faults(self) -> bool:
        """Whether every page raised a signal."""
        return all(self._signals)

    def showing(self, content: int | Bytes) -> list[int]:
        """The offsets that hold `content`: a byte's value, or all the bytes."""
        if self.faults:
            return []
        if isinstance(content, int | Integral):
            expected = [bytes([content]) * _WORD] * len(self.offsets)
        else:
            whole = contiguous(content)
            expected = [bytes(whole[offset : offset + _WORD]) for offset in self.offsets]
        expected[-1] = expected[-1][: len(self._words) % _WORD or _WORD]
        if not self.signals and self._words == b"".join(expected):
            return self.offsets
        return [offset for offset, word in zip(self.offsets, expected, strict=True) if self.samples[offset] == word]

    def shows(self, content: int | Bytes) -> bool:
        """Whether all pages hold `content` (a byte's value, or all the bytes), or else none does.

        A mapping that shows it only in part is wrong whichever answer was expected, so that raises.
        """
        showing = self.showing(content)
        if 0 < len(showing) < len(self.offsets):
            other = min(self.samples.keys() - showing)
            raise AssertionError(
                f"only {len(showing)} of {len(self.offsets)} places show the data: "
                f"offset {showing[0]:#x} does, and offset {other:#x} gives {_describe(self.samples[other])}"
            )
        return bool(showing)

    def __repr__(self) -> str:
        kinds = list(dict.fromkeys(map(_describe, self.samples.values())))
        return f"<Probe of {len(self.offsets)} places: {', '.join(kinds[:3])}{', ...' * (len(kinds) > 3)}>"


def probe(address: int, size: int, stride: int = _STRIDE) -> Probe:
    last = max(0, size - 1) // _WORD * _WORD
    offsets = [*range(0, last, stride), last]
    words, signals = bytearray(_WORD * len(offsets)), bytearray(len(offsets))
    arguments = address, stride, len(offsets), last, locate(words)[0], locate(signals)[0]
    _native.under_one_guard(lambda: _sweeping.sample(*arguments))
    return Probe(offsets, bytes(words[: len(words) - _WORD + size - last]), bytes(signals))


def _describe(sample: bytes | signal.Signals) -> str:
    return sample.name if isinstance(sample, signal.Signals) else sample.hex()
