"""A fork of a process that has started CUDA cannot use it. So peers are forked by one that never does."""

import os
import signal
from contextlib import suppress
from multiprocessing.reduction import recv_handle, send_handle

from .peer import Peer, serve
from .process import Channel, Child, ChildDied
from .workbench import Workbench


class Nursery:
    def __init__(self, workbench: Workbench) -> None:
        self._child = Child(lambda channel: _raise_peers(channel, workbench))
        self._warm: Peer | None = None

    def peer(self) -> Peer:
        """The same peer from case to case, for as long as it lives: each new one costs a context."""
        if self._warm is None or not self._warm.alive:
            self._warm = self.new_peer()
        return self._warm

    def new_peer(self) -> Peer:
        self._child.channel.send(None)
        pid = self._child.receive()
        return Peer(self, pid, Channel(recv_handle(self._child.channel)))

    def bury(self, pid: int) -> str:
        """Kill a peer unless it is dead already, and say how it ended."""
        self._child.channel.send(pid)
        return str(self._child.receive())


def _raise_peers(channel: Channel, workbench: Workbench) -> None:
    peers: dict[int, Child] = {}
    with suppress(EOFError):
        while True:
            pid = channel.recv()
            if pid is None:
                peer = Child(lambda own: serve(own, workbench))
                peers[peer.pid] = peer
                channel.send(peer.pid)
                send_handle(channel, peer.channel.fileno(), os.getppid())
                peer.channel.close()
                continue
            os.kill(pid, signal.SIGKILL)
            with peers.pop(pid) as peer:
                try:
                    peer.receive()
                except ChildDied as death:
                    channel.send(str(death))
