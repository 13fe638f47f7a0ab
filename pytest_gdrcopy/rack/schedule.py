"""Which copies run together. The number of rounds grows with the number of GPUs, and not with its square."""

from collections.abc import Iterator, Sequence

from pytest_gdrcopy.results.rack import Gpu, Pair

Round = list[Pair]


def one_way(gpus: Sequence[Gpu]) -> Iterator[Round]:
    """Every ordered pair once, with no GPU in two pairs of a round."""
    for pairs in _tournament(gpus):
        yield pairs
        yield [pair.reversed for pair in pairs]


def both_ways(gpus: Sequence[Gpu]) -> Iterator[Round]:
    for pairs in _tournament(gpus):
        yield [*pairs, *(pair.reversed for pair in pairs)]


def with_one(gpus: Sequence[Gpu], one: Gpu) -> Round:
    return [Pair(gpu, one) for gpu in gpus if gpu != one]


def bisection(gpus: Sequence[Gpu]) -> Round:
    """Each GPU with the one half the list further on, which is on another node."""
    return [Pair(gpu, gpus[(at + len(gpus) // 2) % len(gpus)]) for at, gpu in enumerate(gpus)]


def _tournament(gpus: Sequence[Gpu]) -> Iterator[Round]:
    """A round robin: the first seat stays and the others rotate. With an odd number, one GPU rests in each round."""
    seats: list[Gpu | None] = [*gpus, *[None] * (len(gpus) % 2)]
    for _ in range(len(seats) - 1):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        yield [Pair(gpu, peer) for gpu, peer in facing if gpu and peer]
        seats.insert(1, seats.pop())
