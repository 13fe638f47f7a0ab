"""What a failed case shows."""

from pytest_gdrcopy.results.commands import LOGGING, UPGRADE
from pytest_gdrcopy.results.findings import Code, Spec


class CaseCode(Code):
    COPY_ROUTINE_BUG = Spec(
        "copy-routine-bug",
        "error",
        "libgdrapi's copy routines give wrong bytes or crash",
        f"{LOGGING}  # names the routine; try another release of libgdrapi",
    )
    SCATTERED_PAGES = Spec(
        "scattered-pages", "error", "large or overlapping ranges cannot be mapped", UPGRADE.replace("2.4.4", "2.5")
    )
    THREAD_CHECK = Spec("thread-check", "error", "a connection cannot be used from a second thread", UPGRADE)
    MISUSE = Spec(
        "misuse",
        "info",
        "a test gave GDRCopy memory that it cannot pin or map",
        "# Use memory from cuMemAlloc, or VMM with gpuDirectRDMACapable, from a 64 KiB boundary.",
    )
