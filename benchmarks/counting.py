"""A pytest plugin that logs each CUDA context that any process of the run asks for. Forked workers inherit it."""

import os

from pytest_gdrcopy.cuda import Driver

LOG = os.open("contexts.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC)
real_call = Driver.call


def call(self: Driver, name: str, *arguments: object) -> object:
    if name == "cuDevicePrimaryCtxRetain":
        os.write(LOG, b"context\n")
    return real_call(self, name, *arguments)


Driver.call = call  # type: ignore[method-assign]
