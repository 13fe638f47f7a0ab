"""What litmus.ptx does. It has no thread: it takes one step after each of the CPU's accesses."""

import ctypes
from collections.abc import Generator, Iterator

from pytest_gdrcopy.cuda.kernels import EDGE, MARK, STOP, Kind

from .resident import RUNNING, Locate

_READY, _ANSWER, _NEVER_SAW = 16, 32, 0xFFFF
_PATIENCE, _PATIENCE_IN_BURSTS = 48, 2000  # in steps
Spans = list[tuple[int, int]]


class Litmus:
    def __init__(
        self, locate: Locate, kind: int, marks: int, mailbox: int, shapes: int, row_bytes: int, *_: int
    ) -> None:
        self._locate, self._kind, self._shapes, self._row_bytes = locate, Kind(kind), shapes, row_bytes
        self._mailbox = (ctypes.c_uint64 * (_ANSWER + 1)).from_address(locate(mailbox, 8 * (_ANSWER + 1)))
        self._mark, self._cleared = marks & 0xFF, marks & 0xFF ^ MARK
        self._rows: dict[int, tuple[Spans, int]] = {}
        self._steps = self._run()
        self.awaits_a_flag = self._kind is Kind.WRITE_ORDER

    def launch(self) -> "Litmus":
        RUNNING.append(self)
        return self

    def look(self) -> None:
        next(self._steps, None)

    def join(self) -> None:
        RUNNING.remove(self)

    def _run(self) -> Iterator[None]:
        last = 0
        while (number := self._mailbox[0] & STOP) != STOP:
            if number != last:
                last = number
                wrong = yield from self._act(number, *self._row(self._mailbox[0] >> 32))
                self._mailbox[_ANSWER] = wrong << 32 | number
            yield

    def _row(self, index: int) -> tuple[Spans, int]:
        """Where the simulator keeps the bytes that the threads take, and the flag."""
        if index not in self._rows:
            data, size, flag = (ctypes.c_uint64 * 3).from_address(
                self._locate(self._shapes + index * self._row_bytes, 24)
            )
            start, whole = self._locate(data, size), size <= 2 * EDGE or self._kind >= Kind.WORD_WRITES
            spans = [(start, size)] if whole else [(start, EDGE), (start + size - EDGE, EDGE)]
            self._rows[index] = spans, flag and self._locate(flag, 1)
        return self._rows[index]

    def _act(self, number: int, spans: Spans, flag: int) -> Generator[None, None, int]:
        kind = self._kind
        if kind is Kind.READ_ORDER:
            if flag:  # the CPU is polling it
                yield
            _fill(spans, number & 0xFF)
            if flag:
                ctypes.c_uint32.from_address(flag).value = number
            return 0
        _fill(spans, self._mark if kind >= Kind.WORD_WRITES else self._cleared)
        _fill([(flag, 1)] if flag else [], self._cleared)
        self._mailbox[_READY] = number
        if kind > Kind.ONCE:
            return (yield from self._burst(spans, flag))
        for _ in range(_PATIENCE):
            yield
            if _holds([(flag, 1)] if flag else spans, self._mark):
                wrong = not _holds(spans, self._mark)
                _fill(spans if kind is Kind.ONCE else [], self._cleared)
                return wrong
        return _NEVER_SAW

    def _burst(self, spans: Spans, flag: int) -> Generator[None, None, int]:
        wrong = False
        for step in range(_PATIENCE_IN_BURSTS):
            yield
            if self._kind is Kind.NEIGHBOURS:
                wrong |= not _holds(spans, (self._cleared + step) % 256)
                _fill(spans, (self._cleared + step + 1) % 256)
            elif self._kind is Kind.WORD_WRITES:
                wrong |= any(_has_a_torn_word(*span) for span in spans)
            else:
                _fill(spans, self._mark if step % 2 else self._mark ^ 0xFF)
            if _holds([(flag, 1)], self._mark):
                return wrong
        return _NEVER_SAW


def _fill(spans: Spans, value: int) -> None:
    for start, size in spans:
        ctypes.memset(start, value, size)


def _has_a_torn_word(start: int, size: int) -> bool:
    seen = ctypes.string_at(start, size)
    seen = seen[: start % 8] + seen  # a half at either end stands for its whole word
    seen += seen[len(seen) - len(seen) % 8 :]
    return any(seen[byte::8] != seen[::8] for byte in range(8))


def _holds(spans: Spans, value: int) -> bool:
    return all(ctypes.string_at(start, size).count(value) == size for start, size in spans)
