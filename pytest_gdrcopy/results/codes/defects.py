"""Known defects of GDRCopy's releases."""

from pytest_gdrcopy.results.commands import LOAD, UPGRADE
from pytest_gdrcopy.results.findings import Code, Spec


class DefectCode(Code):
    USE_AFTER_FREE = Spec(
        "gdrdrv-use-after-free", "error", "this gdrdrv can panic the host when a mapped pin is released", UPGRADE
    )
    UNROUNDED_PIN = Spec(
        "gdrdrv-unrounded-pin", "error", "this gdrdrv cannot pin lengths that are no multiple of 64 KiB", UPGRADE
    )
    PIN_LEAK = Spec(
        "gdrdrv-pin-leak", "error", "this gdrdrv leaks pins when another process closes the fd last", UPGRADE
    )
    SHARED_HANDLE = Spec(
        "gdrdrv-shared-handle", "error", "this gdrdrv gives two small pins in one page the same handle", UPGRADE
    )
    HANDLE_LOOKUP = Spec(
        "gdrdrv-handle-lookup",
        "warning",
        "known defect: gdrdrv takes an unknown handle for the connection's oldest pin",
        "# No release fixes it. In your programs, always call gdr_unmap before gdr_unpin_buffer.",
    )
    DMABUF_CALLS = Spec(
        "libgdrapi-dmabuf-calls",
        "warning",
        "known defect: on dma-buf, gdr_driver_get_version aborts and the old gdr_get_info fails",
        f"# No release fixes it. For programs that make these calls, use gdrdrv:\n{LOAD}",
    )
