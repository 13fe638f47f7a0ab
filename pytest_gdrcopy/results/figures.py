"""The names of measurements, and the figures that are derived from several of them."""

from collections.abc import Iterable

from .measurements import Measurement

WRITE, READ = "gdr_copy_to_mapping", "gdr_copy_from_mapping"
CUMEMCPY_OF = {WRITE: "cuMemcpy_H2D", READ: "cuMemcpy_D2H"}
API_CALLS = ("gdr_pin_buffer", "gdr_map", "gdr_get_info", "gdr_unmap", "gdr_unpin_buffer")
PING_PONG, PING_PONG_HOST = "ping_pong", "ping_pong_host"  # their size is the payload's; 0 is a flag alone
PEER_PREFIX = "peer_"  # peer_write_memcpy, peer_read_kernel_128bit_512, ...
RACK_PREFIX = "rack_"  # between the GPUs of an MPI job
USER_PREFIX = "user:"  # before the name of a user's own benchmark


def curve(measurements: Iterable[Measurement], name: str) -> dict[int, Measurement]:
    """One GPU's measurements of one operation, by rising size, without those from the far socket."""
    chosen = [m for m in measurements if m.name == name and not m.far]
    return {m.size: m for m in sorted(chosen, key=lambda m: m.size)}


def crossover(ours: dict[int, Measurement], baseline: dict[int, Measurement]) -> int | None:
    """The smallest size from which cuMemcpy stays faster than GDRCopy, or None if it never does."""
    found = None
    for size in sorted(ours.keys() & baseline.keys(), reverse=True):
        if baseline[size].median_ns >= ours[size].median_ns:
            break
        found = size
    return found
