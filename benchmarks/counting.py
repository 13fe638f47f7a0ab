"""A pytest plugin that logs each process's CUDA contexts and reads through a mapping. Forked workers inherit it."""

import os

from pytest_gdrcopy import _native
from pytest_gdrcopy.cuda import Driver
from pytest_gdrcopy.gdr import Library

LOG = os.open("counts.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
read_functions: set[int] = set()
real_call, real_init, real_copy, real_move = Driver.call, Library.__init__, _native.copy, _native.move


def note(what: str, amount: int) -> None:
    os.write(LOG, f"{what} {amount}\n".encode())


def call(self: Driver, name: str, *arguments: object) -> object:
    if name == "cuDevicePrimaryCtxRetain":
        note("contexts", 1)
    return real_call(self, name, *arguments)


def init(self: Library, *arguments: object, **keywords: object) -> None:
    real_init(self, *arguments, **keywords)
    read_functions.add(self._address_of("gdr_copy_from_mapping"))


def copy(function: int, handle: int, to: int, source: int, size: int) -> int:
    if function in read_functions:
        note("read", size)
    return real_copy(function, handle, to, source, size)


def move(to: int, source: int, size: int, width: int) -> int:
    if width:  # plain stores count too, so the sum is an upper bound
        note("read", size)
    return real_move(to, source, size, width)


Driver.call, Library.__init__, _native.copy, _native.move = call, init, copy, move
