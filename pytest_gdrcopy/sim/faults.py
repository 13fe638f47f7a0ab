"""The faults that `--gdr-fault` can plant. Each acts where its name appears in the simulator."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .flavors import FLAVORS, HEALTHY, SimFlavor

# Where a fault can show.
PLACES: dict[str, Callable[[SimFlavor], bool]] = {
    "any flavor": lambda f: True,
    "gdrdrv": lambda f: not f.dmabuf,
    "gdrdrv 2.5": lambda f: f.driver_has("2.5"),
    "gdrdrv 2.4.4": lambda f: f.driver_has("2.4.4"),
    "libgdrapi 2.5": lambda f: f.library_has("2.5"),
    "libgdrapi 2.6 on gdrdrv": lambda f: f.library_has("2.6") and not f.dmabuf,
    "gdrdrv with NVML": lambda f: not f.dmabuf and not f.container,
    "the pin counter": lambda f: f.driver_has("2.5") and not f.busy and not f.exclusive,
    "traditional": lambda f: not f.persistent,
    "persistent gdrdrv": lambda f: f.persistent and not f.dmabuf,
    "write-combined gdrdrv": lambda f: f.driver_has("2.4") and f.architecture == "x86_64" and not f.busy,
    "dma-buf": lambda f: f.dmabuf,
    "peers": lambda f: not f.exclusive,
    "peers on gdrdrv": lambda f: not f.exclusive and not f.dmabuf,
    "coherent": lambda f: f.coherent,
    "force-PCIe": lambda f: f.coherent and f.capability >= 10,
    "fabric": lambda f: f.fabric,
    "a busy GPU": lambda f: f.busy,
}


class Fault(NamedTuple):
    layer: str
    place: str
    description: str
    verdict: str = "fail"
    needs_benchmarks: bool = False

    def unmet(self, flavors: Iterable[str], benchmarks: bool) -> str | None:
        """A fault that could not show would let the run pass, and so mislead."""
        if not any(PLACES[self.place](FLAVORS[name]) for name in flavors):
            suitable = ", ".join(name for name in HEALTHY if PLACES[self.place](FLAVORS[name]))
            return f"cannot show on that flavor; the valid ones for --gdr-sim are: {suitable}"
        return "shows only with --gdr-bench" if self.needs_benchmarks and not benchmarks else None


def _layer(layer: str, rows: dict[str, tuple[str, str]]) -> dict[str, Fault]:
    return {name: Fault(layer, *row) for name, row in rows.items()}


FAULTS = {
    **_layer(
        "driver",
        {
            "free-leaves-the-mapping": ("traditional", "the free callback does not revoke the mapping"),
            "only-first-page-revoked": ("gdrdrv 2.4.4", "revocation stops after 64 KiB"),
            "free-revokes-others": ("gdrdrv", "a free revokes the process's other mappings"),
            "free-revokes-the-block": ("traditional", "freeing a small buffer revokes its neighbours' mappings"),
            "free-hits-other-processes": ("peers on gdrdrv", "a free wipes what other processes have mapped"),
            "map-hits-other-processes": ("peers on gdrdrv", "a map wipes what other processes have mapped"),
            "persistent-mapping-revoked": ("persistent gdrdrv", "a free revokes a persistent mapping"),
            "pin-holds-nothing": ("persistent gdrdrv", "a persistent pin's memory goes to the next allocation"),
            "callback-flag-clears": ("traditional", "reading the callback flag clears it"),
            "callback-flag-while-mapped": ("gdrdrv", "the callback flag is set whenever the pin is mapped"),
            "unpin-leaves-the-mapping": ("gdrdrv 2.4.4", "an unpin does not revoke a live mapping"),
            "unpin-revokes-others": ("gdrdrv", "an unpin revokes the connection's other mappings"),
            "unpin-fails-after-free": ("traditional", "a revoked pin cannot be unpinned"),
            "unmap-revokes-others": ("gdrdrv", "an unmap revokes the connection's other mappings"),
            "unmap-is-not-noticed": ("gdrdrv 2.4.4", "a pin still counts as mapped after the unmap"),
            "close-revokes-others": ("gdrdrv", "a close revokes the mappings of other connections"),
            "mapping-is-inherited": ("gdrdrv", "a forked child gets its parent's mappings"),
            "foreign-ioctl-allowed": ("gdrdrv", "ioctls do not check who opened the fd"),
            "foreign-mmap-allowed": ("gdrdrv", "mmap does not check who opened the fd"),
            "foreign-memory-pinned": ("gdrdrv", "another process's memory can be pinned"),
            "foreign-close-releases": ("gdrdrv", "a child's close releases its parent's pins"),
            "foreign-close-leaks": ("the pin counter", "pins leak when another process closes the fd last"),
            "unpin-leaks": ("the pin counter", "an unpin does not give the pages back"),
            "kill-leaks": ("the pin counter", "a killed process's pins stay"),
            "thread-check": ("gdrdrv", "only the thread that opened the fd may use it"),
            "handles-overlap": ("gdrdrv", "handles count by one, so their mmap offsets overlap"),
            "handles-wrap": ("gdrdrv", "handles start again once 1 GiB has been pinned"),
            "pages-out-of-order": ("any flavor", "every page after the first shows the one before it"),
            "odd-mappings-are-dead": ("any flavor", "a mapping of any size but 2 MiB is not connected to the GPU"),
            "large-maps-fail": ("gdrdrv", "large and overlapping maps give EAGAIN"),
            "anything-is-pinned": ("gdrdrv", "host, freed and impossible ranges are pinned"),
            "driver-checks-nothing": ("gdrdrv", "bad flags, sizes, states and handles are accepted"),
            "wrong-info": ("any flavor", "the info has a wrong address, type and timing"),
            "old-info-differs": ("write-combined gdrdrv", "the old info call denies write-combining"),
            "wrong-mode-claimed": ("gdrdrv 2.5", "the attribute and the parameter name the other mapping mode"),
            "requested-type-sticks": ("coherent", "a requested mapping type outlasts its mapping"),
            "force-pcie-ignored": ("force-PCIe", "a forced pin is still mapped as cached"),
        },
    ),
    **_layer(
        "library",
        {
            "write-loses-the-tail": ("any flavor", "a write leaves out its last byte"),
            "read-loses-the-tail": ("any flavor", "a read leaves out its last byte"),
            "copy-overruns": ("any flavor", "a copy moves one byte too many"),
            "one-shape-is-shifted": ("any flavor", "one size at one alignment is copied from the next byte"),
            "huge-copies-are-cut": ("any flavor", "a copy stops at 16 MiB"),
            "reads-are-stale": ("any flavor", "a repeated read gives the first one's data"),
            "copy-clobbers-its-source": ("any flavor", "one size of copy writes to its source"),
            "copy-aborts": ("any flavor", "one size of copy aborts"),
            "copy-hangs": ("any flavor", "one size of copy never returns"),
            "library-checks-nothing": ("any flavor", "bad handles' states, flags and attributes are accepted"),
            "map-is-too-long": ("any flavor", "a tiny mapping gets an extra page"),
            "unmap-does-nothing": ("dma-buf", "gdr_unmap leaves the pages mapped"),
            "close-skips-the-pins": ("gdrdrv 2.4.4", "gdr_close does not unpin"),
            "close-leaks-the-fd": ("gdrdrv", "gdr_close leaves the fd open"),
            "refusal-leaks-an-fd": ("gdrdrv", "each refused pin leaks an fd"),
            "pin-takes-two-fds": ("dma-buf", "each pin leaks an fd"),
            "heap-leak": ("gdrdrv", "each pin leaks heap memory"),
            "refused-map-stays": ("dma-buf", "a map of a type that is refused leaves its pages mapped"),
            "pin-sets-a-context": ("any flavor", "a pin makes a context current in its thread"),
            "logs-unasked": ("any flavor", "refusals are printed although logging is off"),
            "fd-survives-exec": ("gdrdrv", "the fd is not closed on exec"),
            "info-overruns": ("any flavor", "the info calls write past their structures"),
            "symbol-missing": ("libgdrapi 2.5", "gdr_map_v2 is not exported"),
            "wrong-versions": ("any flavor", "the library and the driver each report the next version"),
            "attributes-are-garbage": ("libgdrapi 2.5", "every attribute is -1"),
            "wrong-backend-claimed": ("libgdrapi 2.6 on gdrdrv", "the library says dma-buf while it uses gdrdrv"),
            "dmabuf-cannot-be-forced": ("libgdrapi 2.6 on gdrdrv", "GDRCOPY_USE_DMABUF_MMAP=1 is ignored"),
            "wrong-type-names": ("libgdrapi 2.5", "each mapping type has another's name"),
        },
    ),
    **_layer(
        "CUDA",
        {
            "cuda-copy-drops-a-byte": ("any flavor", "cuMemcpy to the GPU leaves out its last byte"),
            "cuda-wrong-attributes": ("any flavor", "pointer attributes are wrong"),
            "cuda-export-fails": ("gdrdrv", "dma-buf export fails"),
            "cuda-exports-unaligned": ("any flavor", "an unaligned range is exported"),
            "import-is-a-copy": ("peers", "an imported handle is a copy of the memory"),
            "import-holds-nothing": ("peers", "imported memory goes when its exporter does"),
        },
    ),
    **_layer(
        "environment",
        {
            "no-libcuda": ("any flavor", "libcuda cannot be loaded"),
            "no-gpu": ("any flavor", "CUDA sees no GPU"),
            "gpu-fell-off-the-bus": ("any flavor", "cuInit fails"),
            "no-library": ("any flavor", "libgdrapi is not installed"),
            "not-the-library": ("any flavor", "the file is some other library"),
            "module-not-loaded": ("gdrdrv", "gdrdrv is installed and not loaded"),
            "module-not-installed": ("gdrdrv", "gdrdrv was lost in a kernel update"),
            "device-node-missing": ("gdrdrv", "nobody made /dev/gdrdrv"),
            "device-node-stale": ("gdrdrv", "/dev/gdrdrv has another driver's major"),
            "device-not-passed": ("gdrdrv", "a container was started without the device"),
            "device-denied": ("gdrdrv", "the device cgroup denies it"),
            "device-permissions": ("gdrdrv", "only root may open it"),
            "version-mismatch": ("gdrdrv", "the driver asks for a newer library"),
            "old-driver": ("gdrdrv", "gdrdrv is 2.4.1"),
            "confidential-computing": ("gdrdrv 2.5", "the proprietary flavor runs under Intel TDX"),
            "no-rdma": ("any flavor", "the GPU has no GPUDirect RDMA"),
            "all-ones": ("any flavor", "reads give all ones, and writes never arrive"),
            "ecc-errors": ("gdrdrv with NVML", "uncorrected ECC errors appear during the run"),
            "worker-stuck": ("any flavor", "a copy hangs, and the worker cannot be killed"),
            "imex-no-channel": ("fabric", "there is no IMEX channel"),
            "imex-daemon-not-ready": ("fabric", "the IMEX daemon is not ready"),
            "fabric-not-ready": ("fabric", "the GPUs are still joining the fabric"),
            "fabric-unhealthy": ("fabric", "NVML calls the fabric unhealthy"),
        },
    ),
    "slow-link": Fault(
        "environment", "fabric", "the link between two GPUs is four times slower", needs_benchmarks=True
    ),
    "write-combining-lost": Fault("environment", "write-combined gdrdrv", "writes are uncached", needs_benchmarks=True),
    "gpu-taken": Fault("environment", "any flavor", "another job holds the only context", "inconclusive"),
    "gpu-full": Fault("environment", "any flavor", "another job holds nearly all memory", "inconclusive"),
    "bar1-full": Fault("environment", "gdrdrv with NVML", "another job has filled BAR1", "inconclusive"),
    "bar1-fills-up": Fault("environment", "a busy GPU", "another job fills BAR1 during the run", "inconclusive"),
}
