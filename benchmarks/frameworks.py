"""A 64-byte write from Python, through a mapping and through a framework: python -m benchmarks.frameworks torch|cupy

It needs a GPU with GDRCopy. Times are medians.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy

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


def in_torch(host: numpy.ndarray) -> tuple[Any, dict[str, Callable[[], object]]]:
    import torch

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    pageable = torch.from_numpy(host)
    pinned, tensor = pageable.pin_memory(), torch.empty(SIZE, dtype=torch.uint8, device="cuda")
    return tensor, {
        "tensor.copy_(pageable)": lambda: tensor.copy_(pageable),
        "tensor.copy_(pinned)": lambda: tensor.copy_(pinned),
        "tensor.copy_(pinned, non_blocking=True)": lambda: tensor.copy_(pinned, non_blocking=True),
    }


def in_cupy(host: numpy.ndarray) -> tuple[Any, dict[str, Callable[[], object]]]:
    import cupy

    print(f"CuPy {cupy.__version__}")
    array = cupy.empty(SIZE, cupy.uint8)
    return array, {"array.set(ndarray)": lambda: array.set(host)}


def main() -> None:
    frameworks = {"torch": in_torch, "cupy": in_cupy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=frameworks)
    data = bytes(range(SIZE))
    host = numpy.frombuffer(data, numpy.uint8).copy()
    array, theirs = frameworks[parser.parse_args().framework](host)
    with Library().open() as gdr, gdr.map(array) as mapping:
        ours = {
            "Mapping.write(bytes)": lambda: mapping.write(data),
            "Mapping.write(ndarray)": lambda: mapping.write(host),
        }
        print(f"{'':40} {'back to back':>14} {'after a pause':>14}")
        for name, call in (ours | theirs).items():
            mapping.write(bytes(SIZE))
            assert not any(array.tolist())
            times = back_to_back(call), after_a_pause(call)
            assert bytes(array.tolist()) == data, name
            print(f"{name:40}", *(f"{each / 1000:11.2f} us" for each in times))


if __name__ == "__main__":
    main()
