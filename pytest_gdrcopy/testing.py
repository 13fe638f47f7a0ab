"""What your own tests import, beside `pytest_gdrcopy.cuda` and `pytest_gdrcopy.gdr`."""

from .isolation.peer import Peer
from .markers import requires
from .patterns import difference, pattern
from .requirements import (
    COHERENT,
    DMABUF,
    FORCE_PCIE,
    GDRDRV,
    IDLE_GPU,
    PERSISTENT_MAPPINGS,
    RELEASE_WHILE_MAPPED,
    TRADITIONAL_MAPPINGS,
    driver,
    library,
    room,
)

__all__ = [
    "COHERENT",
    "DMABUF",
    "FORCE_PCIE",
    "GDRDRV",
    "IDLE_GPU",
    "PERSISTENT_MAPPINGS",
    "RELEASE_WHILE_MAPPED",
    "TRADITIONAL_MAPPINGS",
    "Peer",
    "difference",
    "driver",
    "library",
    "pattern",
    "requires",
    "room",
]
