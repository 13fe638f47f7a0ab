"""A pytest plugin that logs each process's CUDA contexts. Forked workers inherit it."""

import os

from pytest_gdrcopy.cuda import Driver

LOG = os.open("counts.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
real_call = Driver.call


def note(what: str, amount: int) -> None:
    os.write(LOG, f"{what} {amount}\n".encode())


def call(self: Driver, name: str, *arguments: object) -> object:
    if name == "cuDevicePrimaryCtxRetain":
        note("contexts", 1)
    return real_call(self, name, *arguments)


Driver.call = call
