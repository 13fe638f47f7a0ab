"""Which CPU does the work."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


@contextmanager
def bound_to(cpus: Sequence[int]) -> Iterator[None]:
    before = usable_cpus()
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def move_to(cpu: int) -> None:
    """Move to that CPU without binding to it, so that the scheduler can still move us away from another job."""
    with bound_to([cpu]):
        pass


def at_once(jobs: Sequence[Callable[[], T]], cpus: Sequence[int]) -> list[T]:
    """Start the jobs together, each in a thread on its own CPU. If one cannot start, none does."""
    start, refusals = threading.Barrier(len(jobs)), list[OSError]()

    def run(job: Callable[[], T], cpu: int) -> T:
        try:
            os.sched_setaffinity(0, [cpu])
        except OSError as error:
            refusals.append(error)
        start.wait()
        if refusals:
            raise refusals[0]
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs, cpus))


def on_a_new_thread(job: Callable[[], T], meanwhile: Callable[[], object] | None = None) -> T:
    """This thread calls `meanwhile` again and again until the job is done."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(job)
        while meanwhile and not result.done():
            meanwhile()
        return result.result()
