"""Known defects of GDRCopy's releases."""

from pytest_gdrcopy.results.commands import ISSUES, LOAD, UPGRADE, USE_OPEN_MODULE
from pytest_gdrcopy.results.findings import Code, Spec


class DefectCode(Code):
    USE_AFTER_FREE = Spec(
        "gdrdrv-use-after-free",
        "error",
        "this gdrdrv can panic the host when a mapped pin is released",
        UPGRADE,
        impact="isolation",
        consequence="Any job that closes its connection or exits with a live mapping can crash the node",
        reference=f"{ISSUES}/314",
    )
    UNROUNDED_PIN = Spec(
        "gdrdrv-unrounded-pin",
        "error",
        "this gdrdrv cannot pin lengths that are no multiple of 64 KiB",
        UPGRADE,
        impact="API",
        consequence="With NVIDIA driver 555 or later, such a pin fails with EINVAL",
        reference=f"{ISSUES}/299",
    )
    PIN_LEAK = Spec(
        "gdrdrv-pin-leak",
        "error",
        "this gdrdrv leaks pins when another process closes the fd last",
        UPGRADE,
        impact="leak",
        consequence="With persistent mappings, a killed job that has forked can keep GPU memory until the reboot",
        reference=f"{ISSUES}/313",
    )
    SHARED_HANDLE = Spec(
        "gdrdrv-shared-handle",
        "error",
        "this gdrdrv gives two small pins in one page the same handle",
        UPGRADE,
        impact="API",
        consequence="A call on one pin can act on the other",
    )
    HANDLE_LOOKUP = Spec(
        "gdrdrv-handle-lookup",
        "warning",
        "known defect: gdrdrv takes an unknown handle for the connection's oldest pin",
        "# No release fixes it. In your programs, always call gdr_unmap before gdr_unpin_buffer.",
        impact="API",
        consequence="A program that uses a handle after its unpin acts on another of its own pins",
    )
    OVERLAPPING_PINS = Spec(
        "gdrdrv-overlapping-pins",
        "warning",
        "known defect: gdr_map gives EAGAIN for a pin that overlaps a mapped one",
        "# The cure is gdrdrv 2.5 on Linux 5.13 or later, or a static BAR1, the default from NVIDIA driver 580.\n"
        + UPGRADE.replace("2.4.4", "2.5"),
        impact="API",
        consequence="UCX's pins overlap, so its transfers of small GPU buffers can fail",
        reference=f"{ISSUES}/240",
    )
    INHERITED_ON_FORK = Spec(
        "gdrdrv-inherited-on-fork",
        "warning",
        "known defect: a fork inherits gdrdrv's mappings",
        USE_OPEN_MODULE,
        impact="isolation",
        consequence="A job's child can reach its GPU memory, and can keep a mapping from being revoked",
    )
    DMABUF_CALLS = Spec(
        "libgdrapi-dmabuf-calls",
        "warning",
        "known defect: on dma-buf, gdr_driver_get_version aborts and the old gdr_get_info fails",
        f"# No release fixes it. For programs that make these calls, use gdrdrv:\n{LOAD}",
        impact="API",
        consequence="Older releases of NCCL and NVSHMEM abort when they use GDRCopy",
    )
