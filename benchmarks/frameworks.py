"""A 64-byte write from Python, through a mapping and through PyTorch and CuPy: python -m benchmarks.frameworks

It needs a GPU with GDRCopy, and both frameworks. Times are medians.
"""

import statistics
import time
from collections.abc import Callable

import cupy
import numpy
import torch

from pytest_gdrcopy.gdr import Library

SIZE = 64
PAUSE_NS = 200_000  # longer than a mapping trusts its last check of the signal handlers


def back_to_back(call: Callable[[], object], calls: int = 1000) -> float:
    samples = []
    for _ in range(101):
        start = time.perf_counter_ns()
        for _ in range(calls):
            call()
        samples.append((time.perf_counter_ns() - start) / calls)
    return statistics.median(samples)


def after_a_pause(call: Callable[[], object]) -> float:
    samples = []
    for _ in range(1001):
        until = time.perf_counter_ns() + PAUSE_NS
        while (start := time.perf_counter_ns()) < until:
            pass
        call()
        samples.append(time.perf_counter_ns() - start)
    return statistics.median(samples)


def main() -> None:
    data = bytes(range(SIZE))
    host = numpy.frombuffer(data, numpy.uint8).copy()
    pageable = torch.from_numpy(host)
    pinned = pageable.pin_memory()
    tensor = torch.zeros(1000, dtype=torch.uint8, device="cuda")[SIZE : 2 * SIZE]
    array = cupy.asarray(tensor)
    with Library().open() as gdr, gdr.map(tensor) as mapping:
        calls = {
            "Mapping.write(bytes)": lambda: mapping.write(data),
            "Mapping.write(ndarray)": lambda: mapping.write(host),
            "tensor.copy_(pageable)": lambda: tensor.copy_(pageable),
            "tensor.copy_(pinned)": lambda: tensor.copy_(pinned),
            "tensor.copy_(pinned, non_blocking=True)": lambda: tensor.copy_(pinned, non_blocking=True),
            "CuPy's array.set(ndarray)": lambda: array.set(host),
        }
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}")
        print(f"{'':40} {'back to back':>14} {'after a pause':>14}")
        for name, call in calls.items():
            tensor.zero_()
            torch.cuda.synchronize()
            times = back_to_back(call), after_a_pause(call)
            assert bytes(tensor.tolist()) == data, name
            print(f"{name:40}", *(f"{each / 1000:11.2f} us" for each in times))


if __name__ == "__main__":
    main()
