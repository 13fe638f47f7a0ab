"""The sizes that the benchmarks run at."""

import pytest

from pytest_gdrcopy.node.codes import Inconclusive
from pytest_gdrcopy.plugin.run import RUN
from pytest_gdrcopy.units import GPU_PAGE, round_up

DEFAULT_SIZES = tuple(1 << power for power in range(25))


def parametrize_sizes(metafunc: pytest.Metafunc) -> None:
    """`size` is each size that was asked for, and `pin_size` each number of whole pages among them."""
    sizes = metafunc.config.stash[RUN].settings.bench.sizes or DEFAULT_SIZES
    pin_sizes = sorted({round_up(size, GPU_PAGE) for size in sizes if size})
    for name, values in ("size", sizes), ("pin_size", pin_sizes):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, values, ids=lambda size: f"{size}B")


def check_size(size: int) -> None:
    if not size:
        raise Inconclusive("cannot-measure", "a size of zero copies nothing, and so has no bandwidth")
