"""Which words of a buffer the CPU stores to, even if it only puts back what was there."""

import time
from array import array
from collections.abc import Callable

from pytest_gdrcopy.cuda import Allocator, Buffer
from pytest_gdrcopy.cuda.kernels import open_stream
from pytest_gdrcopy.native import _native
from pytest_gdrcopy.native.hostmem import locate

from .pingpong import ANSWER_TIMEOUT, NoAnswer, lifetime_for, word_in

_THREADS = 256


def words_stored_to(buffer: Buffer, work: Callable[[], object]) -> set[int]:
    """Their offsets. A kernel counts in every word meanwhile, and a store of an old value loses some of its steps."""
    gpu, words = buffer.device, buffer.size // 8
    buffer.fill(0)
    with gpu.allocate(4096, Allocator.PINNED_HOST) as mailbox, open_stream(gpu) as stream:
        mailbox.fill(0)
        kernel, lifetime = stream.load_resident("counters"), int(lifetime_for(0) * 1e9)
        stream.launch(kernel, words // _THREADS, _THREADS, buffer.address, words, mailbox.address, lifetime)
        try:
            deadline = time.monotonic() + ANSWER_TIMEOUT
            while not word_in(mailbox, 4):
                if time.monotonic() > deadline:
                    raise NoAnswer(0)
            work()
        finally:
            stop = b"\1" * 4
            _native.move(mailbox.address, locate(stop)[0], 4, 4)
            stream.wait()
    return {8 * index for index, word in enumerate(array("Q", buffer.read())) if word}
