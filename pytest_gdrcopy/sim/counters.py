"""What counters.ptx does. It has no thread: it takes one step after each of the CPU's accesses."""

import ctypes

from .resident import RUNNING, Locate


class Counters:
    """All the words are one long number here. A step would carry into the next word only after 2**64 of them."""

    def __init__(self, locate: Locate, words: int, count: int, mailbox: int, *_: int) -> None:
        self._start, self._size, self._steps = locate(words, 8 * count), 8 * count, 0
        self._ones = int.from_bytes((1).to_bytes(8, "little") * count, "little")
        ctypes.c_uint32.from_address(locate(mailbox + 4, 4)).value = 1

    def launch(self) -> "Counters":
        RUNNING.append(self)
        return self

    def look(self) -> None:
        words = int.from_bytes(ctypes.string_at(self._start, self._size), "little") + self._ones
        ctypes.memmove(self._start, words.to_bytes(self._size + 1, "little"), self._size)
        self._steps += 1

    def join(self) -> None:
        RUNNING.remove(self)
        words = (ctypes.c_uint64 * (self._size // 8)).from_address(self._start)
        words[:] = [word - self._steps for word in words]
