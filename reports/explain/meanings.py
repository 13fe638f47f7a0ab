"""What each kind of error means, whichever program printed it, and its likely causes."""

import errno
from typing import NamedTuple

from pytest_gdrcopy.results.codes.defects import DefectCode
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.codes.install import InstallCode
from pytest_gdrcopy.results.findings import Code

KERNEL_NOT_SUPPORTED = 524  # ENOTSUPP, which the kernel should not let out, and C has no name for


class Cause(NamedTuple):
    """With no codes it lies in the job, where the node cannot show it."""

    text: str
    codes: tuple[Code, ...] = ()  # the findings that show it


class Meaning(NamedTuple):
    text: str
    causes: tuple[Cause, ...]
    of_the_build: bool = False  # the program's own files may show the cause


def _cause(text: str, *codes: Code) -> Cause:
    return Cause(text, codes)


_NO_LIBRARY = _cause(
    "libgdrapi is missing, or off the loader's path", InstallCode.LIBRARY_MISSING, InstallCode.LIBRARY_INVALID
)
_NO_MODULE = _cause(
    "gdrdrv is not loaded",
    InstallCode.MODULE_NOT_LOADED,
    InstallCode.MODULE_NOT_INSTALLED,
    InstallCode.UNSUPPORTED_PLATFORM,
)
_NO_DEVICE = _cause(
    "/dev/gdrdrv is missing or stale, or was not passed to the container",
    InstallCode.DEVICE_NODE_MISSING,
    InstallCode.DEVICE_NODE_STALE,
    InstallCode.DEVICE_NOT_PASSED,
)
_DENIED = _cause("the job may not open /dev/gdrdrv", InstallCode.DEVICE_DENIED, InstallCode.DEVICE_PERMISSIONS)
_VERSIONS = _cause(
    "libgdrapi and gdrdrv are of different releases", InstallCode.VERSION_MISMATCH, InstallCode.VERSION_SKEW
)
_ON_DMABUF = _cause(
    "libgdrapi uses its dma-buf backend, and not gdrdrv", InstallCode.DMABUF_FALLBACK, DefectCode.DMABUF_CALLS
)
_FLAVOR = _cause("gdrdrv was built for the other flavor of the NVIDIA module", InstallCode.FLAVOR_MISMATCH)
_NO_PIN_WORKS = _cause("no pin or map works on the GPU", GpuCode.MAPPING_FAILED, InstallCode.CONFIDENTIAL_COMPUTING)
_BAR1 = _cause("BAR1 is small, or other jobs fill it", GpuCode.SMALL_BAR1, GpuCode.BAR1_FULL)
_MIG = _cause("this NVIDIA driver refuses persistent pins under MIG", InstallCode.PERSISTENT_UNDER_MIG)
_NO_RDMA = _cause("the GPU has no GPUDirect RDMA", GpuCode.NO_GPUDIRECT_RDMA)
_WRONG_MEMORY = _cause(
    "the memory is managed, on the host, from a pool, already freed, or VMM without gpuDirectRDMACapable"
)
_OVERLAP = _cause("the pin overlaps a mapped one, which this gdrdrv or kernel cannot map", DefectCode.OVERLAPPING_PINS)
_UNUSABLE = _NO_LIBRARY, _NO_MODULE, _NO_DEVICE, _DENIED, _VERSIONS

NO_LIBRARY = Meaning("it could not load libgdrapi, and goes without GDRCopy", (_NO_LIBRARY,), of_the_build=True)
OPEN = Meaning(
    "gdr_open failed: libgdrapi was loaded, and could not use gdrdrv",
    (
        *(_NO_MODULE, _NO_DEVICE, _DENIED, _VERSIONS),
        _cause("gdr_open fails for another reason", InstallCode.OPEN_FAILED, InstallCode.DMABUF_UNAVAILABLE),
    ),
)
UNAVAILABLE = Meaning(
    "it wanted GDRCopy, and its set-up had failed or was turned off",
    (*_UNUSABLE, _cause("a variable of the job turns GDRCopy off")),
    of_the_build=True,
)
NOT_BUILT = Meaning(
    "this build of the program has no GDRCopy in it", (_cause("it must be built with GDRCopy's headers"),), True
)
OTHER_RELEASE = Meaning(
    "it needs another release of GDRCopy than the one that it got",
    (_VERSIONS, _cause("the job loads an older libgdrapi than the program was built on, perhaps from its image")),
    of_the_build=True,
)
MISMATCH = Meaning("libgdrapi and gdrdrv do not understand each other", (_VERSIONS, _NO_DEVICE))
DMABUF_ABORT = Meaning(
    "libgdrapi 2.6 aborts when it is asked for the driver's version on its dma-buf backend. "
    "NCCL asks before 2.31.2, and NVSHMEM before 3.8.0",
    (_ON_DMABUF,),
    of_the_build=True,
)
INFO = Meaning(
    "gdr_get_info failed",
    (_ON_DMABUF._replace(text="the old info call fails on the dma-buf backend"), _VERSIONS),
    of_the_build=True,
)
PIN = Meaning("GPU memory could not be pinned", (_WRONG_MEMORY, _BAR1, _NO_RDMA, _MIG, _NO_PIN_WORKS))
MAP = Meaning(
    "pinned GPU memory could not be mapped",
    (_OVERLAP, _cause("the pin does not start on a 64 KiB boundary"), _NO_PIN_WORKS),
)
RELEASE = Meaning(
    "an unmap, unpin or close failed",
    (
        _cause("the program released a handle twice, or from two threads at once"),
        _cause("two small pins in one page got the same handle", DefectCode.SHARED_HANDLE),
    ),
)
COPY = Meaning("a copy was refused", (_cause("the program used a handle that is not mapped"),))
FORCE_PCIE = Meaning(
    "it asked for a mapping over PCIe, which needs GDRCopy 2.5 with persistent mappings",
    (_VERSIONS, _cause("the GPU is not a coherent one of compute capability 10 or more, or is under MIG")),
    of_the_build=True,
)
TOKENS = Meaning("a pin passed P2P tokens, which this gdrdrv refuses", (_cause("the program should pass 0 for both"),))
IBGDA = Meaning(
    "NVSHMEM's IBGDA transport, which DeepEP uses, is not set up. It needs either PeerMappingOverride or GDRCopy",
    (*_UNUSABLE, _cause("the fault is in the NIC or its driver, and not in GDRCopy")),
    of_the_build=True,
)
NO_GIN = Meaning(
    "NCCL has no GIN for it. Over aws-ofi-nccl, GIN needs GDRCopy 2.5",
    (*_UNUSABLE, _cause("the fault is in the network's set-up, and not in GDRCopy")),
    of_the_build=True,
)
MODULE_REFUSED = Meaning(
    "the kernel refused to load gdrdrv: it was built for another kernel or NVIDIA module, or that is not loaded",
    (_NO_MODULE, _FLAVOR),
)
KERNEL_CRASH = Meaning(
    "the kernel warned or crashed inside gdrdrv; drain the node",
    (
        _cause(
            "this release of gdrdrv frees memory that it still uses", DefectCode.USE_AFTER_FREE, DefectCode.PIN_LEAK
        ),
        _FLAVOR,
    ),
)
OTHER = Meaning("a call into GDRCopy failed", (_VERSIONS, _NO_PIN_WORKS, _cause("the program misused the call")))

_BY_ERRNO: dict[tuple[Meaning, int], tuple[Cause, ...]] = {
    (PIN, errno.EINVAL): (
        _WRONG_MEMORY,
        _NO_RDMA,
        _cause("this gdrdrv cannot pin a length that is no multiple of 64 KiB", DefectCode.UNROUNDED_PIN),
        _FLAVOR,
        _NO_PIN_WORKS,
    ),
    (PIN, errno.ENOMEM): (_BAR1, _cause("the job pins more than BAR1 holds, or never unpins")),
    (PIN, errno.EPERM): (_ON_DMABUF._replace(text="on dma-buf this is CUDA's error 1, invalid value"), _WRONG_MEMORY),
    (PIN, errno.EACCES): (_cause("the connection was opened by another process, as before a fork"),),
    (PIN, KERNEL_NOT_SUPPORTED): (
        _MIG,
        _cause("force-PCIe was asked of a GPU that lacks it; harmless if a retry follows"),
    ),
    (MAP, errno.EAGAIN): (_OVERLAP, _cause("the program maps a pin twice")),
    (MAP, errno.ENOMEM): (
        _cause("vm.max_map_count is low", InstallCode.LOW_MAP_COUNT),
        _cause("the process has more mappings than even the usual vm.max_map_count"),
    ),
    (MAP, errno.EACCES): (_cause("the pin was made by another process, as before a fork"),),
    (OPEN, errno.ENOENT): (_NO_MODULE, _NO_DEVICE),
    (OPEN, errno.EACCES): (_DENIED,),
    (OPEN, errno.EPERM): (_DENIED,),
}


def with_errno(meaning: Meaning, number: int | None) -> Meaning:
    if not number:
        return meaning
    name = "ENOTSUPP" if number == KERNEL_NOT_SUPPORTED else errno.errorcode.get(number, f"error {number}")
    return meaning._replace(text=f"{meaning.text} ({name})", causes=_BY_ERRNO.get((meaning, number), meaning.causes))
