"""Looking at addresses that may no longer be mapped."""

import signal
from dataclasses import dataclass

from pytest_gdrcopy import _native
from pytest_gdrcopy.hostmem import Bytes, locate

_STRIDE = 4096  # the smallest host page
_WORD = 8


@dataclass(frozen=True, repr=False)
class Probe:
    """The first word of each 4 KiB and the last word of all, by offset: its bytes, or the signal raised."""

    samples: dict[int, bytes | signal.Signals]

    @property
    def signals(self) -> set[signal.Signals]:
        return {sample for sample in self.samples.values() if isinstance(sample, signal.Signals)}

    @property
    def faults(self) -> bool:
        """Whether every page raised a signal."""
        return all(isinstance(sample, signal.Signals) for sample in self.samples.values())

    def showing(self, content: int | Bytes) -> list[int]:
        """The offsets that hold `content`: a byte's value, or all the bytes."""
        words = [(offset, sample) for offset, sample in self.samples.items() if isinstance(sample, bytes)]
        if isinstance(content, int):
            return [offset for offset, word in words if word.count(content) == len(word)]
        return [offset for offset, word in words if word == content[offset : offset + len(word)]]

    def shows(self, content: int | Bytes) -> bool:
        """Whether all pages hold `content` (a byte's value, or all the bytes), or else none does.

        A mapping that shows it only in part is wrong whichever answer was expected, so that raises.
        """
        showing = self.showing(content)
        if 0 < len(showing) < len(self.samples):
            other = min(self.samples.keys() - showing)
            raise AssertionError(
                f"only {len(showing)} of {len(self.samples)} places show the data: "
                f"offset {showing[0]:#x} does, and offset {other:#x} gives {_describe(self.samples[other])}"
            )
        return bool(showing)

    def __repr__(self) -> str:
        kinds = list(dict.fromkeys(map(_describe, self.samples.values())))
        return f"<Probe of {len(self.samples)} places: {', '.join(kinds[:3])}{', ...' * (len(kinds) > 3)}>"


def probe(address: int, size: int) -> Probe:
    word = bytearray(_WORD)
    to = locate(word)[0]
    samples: dict[int, bytes | signal.Signals] = {}

    def sample_each_page() -> None:
        for offset in *range(0, size, _STRIDE), (size - 1) // _WORD * _WORD:
            status = _native.move(to, address + offset, _WORD, _WORD)
            samples[offset] = signal.Signals(-status) if status else bytes(word[: size - offset])

    _native.under_one_guard(sample_each_page)
    return Probe(samples)


def _describe(sample: bytes | signal.Signals) -> str:
    return sample.name if isinstance(sample, signal.Signals) else sample.hex()
