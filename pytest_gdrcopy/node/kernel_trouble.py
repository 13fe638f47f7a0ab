"""What went wrong in the kernel during a run, as the probe reads it for the diagnosis."""

from typing import NamedTuple


class Incident(NamedTuple):
    """A warning or an oops in the kernel's log."""

    headline: str
    gdrdrv_frames: list[str]  # its lines that name a function of gdrdrv


class KernelTrouble(NamedTuple):
    new_taint: int
    rises: dict[str, int]  # by the counter's name
    incidents: list[Incident]
    log_was_read: bool
