"""Faults of speed."""

from .fault import FABRIC, WRITE_COMBINED_GDRDRV, Fault, Spec


class SpeedFault(Fault):
    SLOW_LINK = Spec("slow-link", FABRIC, "the link between two GPUs is four times slower", needs_benchmarks=True)
    WRITE_COMBINING_LOST = Spec(
        "write-combining-lost", WRITE_COMBINED_GDRDRV, "writes are uncached", needs_benchmarks=True
    )
