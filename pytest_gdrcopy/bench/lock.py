"""One benchmark at a time on a node."""

import socket
import sys
import time
from contextlib import ExitStack

from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.findings import Inconclusive

# An abstract socket needs no file or permission, is shared by all users, and goes when its process does.
ADDRESS = "\0pytest-gdrcopy-benchmarks"
TIMEOUT = 900.0


def hold_node_lock() -> ExitStack:
    """Wait for our turn. Closing the result ends it."""
    held = ExitStack()
    lock = held.enter_context(socket.socket(socket.AF_UNIX))
    deadline, announced = time.monotonic() + TIMEOUT, False
    while time.monotonic() < deadline:
        try:
            lock.bind(ADDRESS)
            return held
        except OSError:
            if not announced:
                print("\nwaiting for another run's benchmarks on this node", file=sys.stderr, flush=True)
            announced = True
            time.sleep(0.1)
    held.close()
    raise Inconclusive(GpuCode.GPU_BUSY, f"another run's benchmarks held this node for {TIMEOUT:g} s")
