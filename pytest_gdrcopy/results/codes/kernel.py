"""The kernel's health during a run."""

from pytest_gdrcopy.results.commands import UPGRADE
from pytest_gdrcopy.results.findings import Code, Spec

_KEEP_THE_LOG = "sudo dmesg > kernel.log"


class KernelCode(Code):
    IN_GDRDRV = Spec(
        "kernel-error-in-gdrdrv",
        "error",
        "the kernel reported a warning or an oops in gdrdrv",
        f"# Drain the node, keep the log for GDRCopy's maintainers, and after an oops reboot it.\n{_KEEP_THE_LOG}\n"
        + UPGRADE.replace("2.4.4", "2.6"),
        impact="isolation",
        consequence="The kernel's state may be damaged, which can crash the node or harm any job on it",
    )
    UNATTRIBUTED = Spec(
        "kernel-error",
        "warning",
        "the kernel reported a warning or an oops during the run",
        f"{_KEEP_THE_LOG}  # nothing that we could read ties it to gdrdrv; a run as root reads this log",
        in_verdict=True,
    )
