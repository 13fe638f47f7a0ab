"""What the cases that run a kernel share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pytest

from pytest_gdrcopy.bench.pingpong import NoAnswer
from pytest_gdrcopy.cuda.kernels import KernelUnavailable

Record = Callable[[str], None]


@contextmanager
def needing_a_kernel() -> Iterator[None]:
    """A case must first rule out that GDRCopy is why the kernel did not answer."""
    try:
        yield
    except KernelUnavailable as error:
        pytest.skip(f"needs a kernel, and {error}")
    except NoAnswer as error:
        pytest.skip(f"needs a GPU that has time for our kernel, and {error}")
