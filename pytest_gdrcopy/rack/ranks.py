"""The job's ranks, as a case across nodes sees them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, cast

T = TypeVar("T")


class Absence(NamedTuple):
    """Why a rank takes no part in a case, or no further part."""

    node: str
    reason: str
    not_applicable: bool = False


@dataclass
class Exchanged(Generic[T]):
    values: dict[int, T]  # by rank, in order
    absent: dict[int, Absence]


class Ranks:
    """Every rank that is still in the case makes the same exchanges, in the same order."""

    def __init__(self, ask_job: Callable[[object], object]) -> None:
        self._ask_job = ask_job
        self.absent: dict[int, Absence] = {}  # as of the last exchange

    def exchange(self, value: T) -> list[T]:
        """Wait for the others, and return what each of them and this rank gave."""
        answer = cast(Exchanged[Any], self._ask_job(value))
        self.absent = answer.absent
        return list(answer.values.values())
