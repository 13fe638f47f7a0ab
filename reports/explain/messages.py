"""The errors that each program prints, from its sources.

A pattern starts with a literal character. Its one group, if it has one, is an errno or the text of one.
"""

from typing import NamedTuple

from . import meanings as m
from .meanings import Meaning

_N = "(-?[0-9]{1,9})"
_ARGUMENTS = r"\([^)\n]{0,200}\)"
_STRERROR = "([A-Z][a-z/ ]{1,40}?|Unknown error -?[0-9]{1,9})(?: ptr:|$)"


class Message(NamedTuple):
    program: str  # a consumer's name, or one of the others below
    pattern: str
    meaning: Meaning


_BY_PROGRAM: dict[str, dict[str, Meaning]] = {
    # src/uct/cuda/gdr_copy/gdr_copy_md.c and gdr_copy_ep.c
    "ucx": {
        rf"gdr_pin_buffer failed\. length ?:[0-9]+ ret:{_N}": m.PIN,
        rf"GPU memory pin failed\. length [0-9]+ ret {_N}": m.PIN,
        rf"gdr_map failed\. length ?:[0-9]+ ret:{_N}": m.MAP,
        rf"gdr_get_info failed\. ret:{_N}": m.INFO,
        rf"gdr_un(?:map|pin_buffer) failed\. (?:unpin_size:[0-9]+ )?ret[:;]{_N}": m.RELEASE,
        rf"failed to close gdrcopy\. ret:{_N}": m.RELEASE,
        rf"gdr_copy_(?:to|from)_(?:mapping|bar) failed\. ret:{_N}": m.COPY,
        "could not open gdr copy, built for": m.OTHER_RELEASE,
        r"could not open gdr copy\. disabling": m.OPEN,
        "failed to open gdr copy": m.OPEN,
        "USE_PCIE=yes requires GDRCopy": m.FORCE_PCIE,
        "transports? '?[\\w,' ]{0,100}gdr_copy[\\w,' ]{0,100} (?:is|are) not available": m.UNAVAILABLE,
        r"libuct_cuda_gdrcopy\S{0,30}: undefined symbol: gdr_": m.OTHER_RELEASE,
    },
    # src/misc/gdrwrap.cc, and the DOCA GPUNetIO in its tree
    "nccl": {
        r"Failed to open libgdrapi\.so": m.NO_LIBRARY,
        r"sym failed on gdr_\w+ - ": m.OTHER_RELEASE,
        "GDRCOPY lib wrapper not initialized": m.UNAVAILABLE,
        r"gdr_open\(\) failed; falling back": m.OPEN,
        "Error in gdr_open": m.OPEN,
        "gdr_pin_buffer_v2 not available; GDRCopy": m.FORCE_PCIE,
        f"gdr_pin_buffer(?:_v2)?{_ARGUMENTS} failed: {_N}": m.PIN,
        "Error in gdr_pin_buffer": m.PIN,
        f"gdr_map{_ARGUMENTS} failed: {_N}": m.MAP,
        "Error in gdr_map": m.MAP,
        f"gdr_get_info{_ARGUMENTS} failed: {_N}": m.INFO,
        f"gdr_(?:unmap|unpin_buffer|close){_ARGUMENTS} failed: {_N}": m.RELEASE,
        f"gdr_copy_(?:to|from)_mapping{_ARGUMENTS} failed: {_N}": m.COPY,
        rf"gdr_driver_get_version\(\) failed: {_N}": m.MISMATCH,
        f"GDRCOPY failure {_N}": m.OTHER,
        "is not supported without GDRCopy": m.UNAVAILABLE,
    },
    # src/hmem_cuda.c and hmem_cuda_gdrcopy.c
    "libfabric": {
        r"Failed to find usable libgdrapi\.so": m.NO_LIBRARY,
        "gdrcopy_dl_hmem_init failed!": m.NO_LIBRARY,
        "Failed to find gdr_": m.OTHER_RELEASE,
        "gdr_open failed!": m.OPEN,
        "gdrcopy initialization failed!": m.UNAVAILABLE,
        f"gdr_pin_buffer failed! error: {_STRERROR}": m.PIN,
        f"gdr_map failed! error: {_STRERROR}": m.MAP,
        f"gdr_un(?:map|pin_buffer) failed! error: {_STRERROR}": m.RELEASE,
        "close global_gdr failed!": m.RELEASE,
    },
    # src/modules/transport/, and the strings of 3.8.0. The status stands first, and is often left out of a paste.
    "nvshmem": {
        "GDRCopy library not found": m.NO_LIBRARY,
        "GDRCopy library is (?:older than|missing required)": m.OTHER_RELEASE,
        "GDRCopy library (?:major )?version (?:[0-9]+ )?is (?:not |in)compatible": m.OTHER_RELEASE,
        "GDRCopy open call failed": m.OPEN,
        "GDRCopy driver-version query failed": m.MISMATCH,
        f"non-zero status: {_N} gdrcopy pin_buffer failed": m.PIN,
        "gdrcopy pin_buffer failed": m.PIN,
        f"non-zero status: {_N} gdrcopy map failed": m.MAP,
        "gdrcopy map failed": m.MAP,
        "gdrcopy get_info failed": m.INFO,
        "GPU CPU mapping failed": m.PIN,
        r"gdr_un(?:map|pin) failed(?: \.\.\. Continue)?$": m.RELEASE,
        "gdrcopy cleanup failed": m.RELEASE,
        "GDRCopy (?:support not enabled|Initialization failed|is disable|Disabled\\))": m.UNAVAILABLE,
        "GPU CPU mapping (?:disabled: no usable|support is unavailable|initialization failed)": m.UNAVAILABLE,
        "Enable GDRCopy or the internal CUDA DMA-BUF": m.UNAVAILABLE,
        "NVSHMEM_IBGDA_NIC_HANDLER=cpu requires": m.UNAVAILABLE,
        "EFA Provider requires GDRCopy, but": m.NOT_BUILT,
        "Coherent platform with libfabric staged atomics requires": m.FORCE_PCIE,
        "init failed for transport: IBGDA": m.IBGDA,
    },
    # src/nccl_ofi_gdrcopy.cpp and src/rdma/gin/
    "aws-ofi-nccl": {
        r"Could not load libgdrapi\.so": m.NO_LIBRARY,
        r"Failed to resolve (?:libgdrapi\.so symbol|GDRCopy v2 API)": m.OTHER_RELEASE,
        "Failed to open gdr handle": m.OPEN,
        "GDRCopy support not available": m.NOT_BUILT,
        r"GIN requires GDRCopy 2\.5": m.FORCE_PCIE,
        f"gdr_pin_buffer failed: {_N}": m.PIN,
        rf"GDRCopy segment pin failed for \S+ \(len [0-9]+\): {_N}": m.PIN,
        f"gdr_map failed: {_N}": m.MAP,
        f"gdr_un(?:map|pin_buffer) failed: {_N}": m.RELEASE,
        f"GDRCopy segment deregister failed: {_N}": m.RELEASE,
    },
    # The strings of 2021.17
    "intel-mpi": {
        "GDR copy library is not loaded": m.NO_LIBRARY,
        "failed to perform gdr_open": m.OPEN,
        "failed to gdr pin buffer": m.PIN,
        "failed to gdr map": m.MAP,
        "failed to gdr get_info": m.INFO,
        "failed to perform gdr_close": m.RELEASE,
    },
    # It calls no GDRCopy itself: these are its assertions about NVSHMEM's IBGDA and NCCL's GIN, in csrc/kernels/.
    "DeepEP": {
        r"ibgda_get_state\(\)->num_rc_per_pe": m.IBGDA,
        "NCCL GIN is unavailable": m.NO_GIN,
    },
    # src/gdrapi.c; all but the assertion need GDRCOPY_ENABLE_LOGGING=1
    "libgdrapi": {
        "gdr_driver_get_version.{0,30}: Assertion .g->fd > 0. failed": m.DMABUF_ABORT,
        rf"ERR: error opening driver \(errno={_N}": m.OPEN,
        "gdrcopy requires gdrdrv or CUDA driver with dmabuf": m.OPEN,
        "gdrdrv (?:might be|is) too old": m.MISMATCH,
        "The minimum required (?:gdrdrv driver|libgdrapi) version": m.MISMATCH,
        rf"ERR: error [\w /]{{1,40}}\({_N}\) while mapping": m.MAP,
    },
    "the loader": {
        r"libgdrapi\.so[.0-9]*: cannot open shared object file": m.NO_LIBRARY,
        "undefined symbol: gdr_": m.OTHER_RELEASE,
    },
    # src/gdrdrv/gdrdrv.c, and Linux's module loader and stack traces
    "the kernel": {
        rf"gdrdrv:\w+:nvidia_p2p_get_pages\w*{_ARGUMENTS} failed \[ret = {_N}": m.PIN,
        r"gdrdrv:\w+:p2p token and va space are deprecated": m.TOKENS,
        r"gdrdrv:\w+:(?:flags are not supported|The GPU driver used to build this module did not)": m.FORCE_PCIE,
        rf"gdrdrv:\w+:[Ee]rror {_N} in \w*remap": m.MAP,
        r"gdrdrv:\w+:(?:error in gdrdrv_io_remap|No address space left|paddr=|vaddr=)": m.MAP,
        r"gdrdrv:\w+:(?:nvidia_p2p_put_pages\w* error|unexpected handle)": m.RELEASE,
        r"gdrdrv:\w+:(?:unsupported IOCTL|malformed IOCTL)": m.MISMATCH,
        r"gdrdrv:\w+:incompatible page table version": m.MODULE_REFUSED,
        "gdrdrv: (?:disagrees about version|Unknown symbol|version magic|module using GPL-only)": m.MODULE_REFUSED,
        r"could not insert (?:module \S{0,200}gdrdrv\.ko|'gdrdrv')": m.MODULE_REFUSED,
        r"RIP: \S{1,100} \[gdrdrv\]": m.KERNEL_CRASH,
        r"pc : \S{1,100} \[gdrdrv\]": m.KERNEL_CRASH,
    },
}
MESSAGES = [Message(program, *row) for program, rows in _BY_PROGRAM.items() for row in rows.items()]
