"""Which words of a buffer the CPU stores to, even if it only puts back what was there."""

import math
import time
from array import array
from collections.abc import Callable, Iterable

import pytest

from pytest_gdrcopy.cuda import Allocator, Buffer
from pytest_gdrcopy.cuda.kernels import open_stream
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.native import _native
from pytest_gdrcopy.native.hostmem import locate
from pytest_gdrcopy.results.figures import READ, WRITE

from .controls import Controls
from .pingpong import ANSWER_TIMEOUT, NoAnswer, lifetime_for, word_in
from .shapes import LINE
from .timing import Waiting, copy_loop, gdr_copy, sample

_THREADS, _STOP = 256, b"\1" * 4
WriteBack = Callable[[Mapping, int], None]  # reads the cache line at this offset, and stores it again


def stray_stores(
    controls: Controls, buffer: Buffer, work: Callable[[WriteBack], None], own: Iterable[int] = ()
) -> list[int]:
    """The words that `work` stored to, but for its `own`. Its write-backs show that the kernel was counting."""
    lines: list[set[int]] = []

    def write_back(mapping: Mapping, at: int) -> None:
        line = bytearray(LINE)
        for call in READ, WRITE:
            copy = gdr_copy(call, mapping, at, locate(line)[0], LINE).by(controls.plain(call))
            sample(copy_loop(call, copy, Waiting.FOR_ALL), 0)
        lines.append(set(range(at, at + LINE, 8)))

    stored = _words_stored_to(buffer, lambda: work(write_back))
    if not (found := sorted(stored.difference(own, *lines))) and not all(line & stored for line in lines):
        pytest.skip("needs a GPU that has time for our kernel, which missed stores that were made on purpose")
    return found


def _words_stored_to(buffer: Buffer, work: Callable[[], object]) -> set[int]:
    """Their offsets. A kernel counts in every word meanwhile, and a store of an old value loses some of its steps."""
    gpu, words = buffer.device, buffer.size // 8
    with (
        gpu.allocate(4096, Allocator.PINNED_HOST) as mailbox,
        gpu.allocate(4, Allocator.PACKED) as stop,
        open_stream(gpu) as stream,
    ):
        for each in buffer, mailbox, stop:
            each.fill(0)
        kernel, lifetime = stream.load_resident("counters"), int(lifetime_for(0) * 1e9)
        blocks = 1 + math.ceil(words / _THREADS)
        stream.launch(kernel, blocks, _THREADS, buffer.address, words, mailbox.address, stop.address, lifetime)
        try:
            deadline = time.monotonic() + ANSWER_TIMEOUT
            while not word_in(mailbox, 4):
                if time.monotonic() > deadline:
                    raise NoAnswer(0)
            work()
        finally:
            _native.move(mailbox.address, locate(_STOP)[0], 4, 4)
            stream.wait()
    return {8 * index for index, word in enumerate(array("Q", buffer.read())) if word}
