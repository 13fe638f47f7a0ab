"""The fabric between simulated GPUs. A fabric handle names the exporter's memory file, which any rank can open."""

import os
import struct
from typing import NamedTuple

from .faults.node import NodeFault
from .faults.rack import SLOW_PAIR, STRUCK_GPU, RackFault
from .world import World

_BYTES_PER_NS = 390.0
_HANDLE = struct.Struct("QQII5I3?")


class Port(NamedTuple):
    """A GPU, as the fabric sees it."""

    node: int
    gpu: int
    clique: int
    channel: int
    driver: int
    reachable: bool
    slow: bool
    on_a_slow_link: bool

    @classmethod
    def of(cls, world: World, gpu: int) -> "Port":
        faults = world.faults
        return cls(
            world.node,
            gpu,
            world.clique,
            world.channel,
            int(world.nvidia_driver.replace(".", "")),
            reachable=not faults & {NodeFault.IMEX_DAEMON_NOT_READY, RackFault.UNREACHABLE},
            slow=RackFault.SLOW_NODE in faults or (RackFault.SLOW_GPU in faults and gpu == STRUCK_GPU),
            on_a_slow_link=RackFault.SLOW_LINK in faults,
        )

    def can_import_from(self, exporter: "Port") -> bool:
        alike = (self.clique, self.channel, self.driver) == (exporter.clique, exporter.channel, exporter.driver)
        return self.node == exporter.node or (alike and self.reachable and exporter.reachable)

    def bytes_per_ns(self, other: "Port") -> float:
        ends = {(self.node, self.gpu), (other.node, other.gpu)}
        slow_link = (self.on_a_slow_link or other.on_a_slow_link) and ends == SLOW_PAIR
        return _BYTES_PER_NS / (4 if slow_link or self.slow or other.slow else 1)


class FabricHandle(NamedTuple):
    offset: int
    size: int
    pid: int
    fd: int
    port: Port

    def pack(self) -> bytes:
        return _HANDLE.pack(self.offset, self.size, self.pid, self.fd, *self.port)

    @classmethod
    def unpack(cls, data: bytes) -> "FabricHandle":
        offset, size, pid, fd, *port = _HANDLE.unpack_from(data)
        return cls(offset, size, pid, fd, Port(*port))

    def open(self) -> int:
        """It fails once the exporter has ended, as a real import does."""
        return os.open(f"/proc/{self.pid}/fd/{self.fd}", os.O_RDWR)
