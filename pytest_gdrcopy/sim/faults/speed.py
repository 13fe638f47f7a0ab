"""Faults of speed."""

from .fault import FABRIC, WRITE_COMBINED_GDRDRV, Fault, Place, Spec

_WITH_KERNELS = Place("an idle GPU that can load kernels", lambda f: not f.container and not f.busy)


class SpeedFault(Fault):
    SLOW_LINK = Spec("slow-link", FABRIC, "the link between two GPUs is four times slower", needs_benchmarks=True)
    WRITE_COMBINING_LOST = Spec("write-combining-lost", WRITE_COMBINED_GDRDRV, "writes are uncached")
    SLOW_READS = Spec("slow-reads", WRITE_COMBINED_GDRDRV, "reads use plain loads, at 14 MiB/s", public=False)
    LATE_WRITES = Spec("late-writes", _WITH_KERNELS, "a flag reaches a running kernel 50 ms late", public=False)
