"""A pytest plugin that logs each process's CUDA contexts and reads through a mapping. Forked workers inherit it."""

import os

from pytest_gdrcopy import _native
from pytest_gdrcopy.cuda import Driver
from pytest_gdrcopy.gdr import Library, Mapping

LOG = os.open("counts.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
read_functions: set[int] = set()
real_call, real_init, real_copy, real_load = Driver.call, Library.__init__, _native.copy, Mapping.load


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


def load(self: Mapping, *arguments: object, **keywords: object) -> bytearray:
    data = real_load(self, *arguments, **keywords)
    note("read", len(data))
    return data


Driver.call, Library.__init__, _native.copy, Mapping.load = call, init, copy, load
