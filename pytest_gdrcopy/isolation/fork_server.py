"""A fork of a process that has started CUDA cannot use it. So peers are forked by one that never does."""

import os
import signal
from contextlib import suppress
from multiprocessing.reduction import recv_handle, send_handle

from .gpu_session import GpuSession
from .peer import Peer, serve
from .process import Channel, Child, ChildDied


class PeerForkServer:
    def __init__(self, gpu_session: GpuSession) -> None:
        self._child = Child(lambda channel: _fork_peers(channel, gpu_session))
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

    def kill_peer(self, pid: int) -> str:
        """Kill a peer unless it is dead already, and say how it ended."""
        self._child.channel.send(pid)
        return str(self._child.receive())


def _fork_peers(channel: Channel, gpu_session: GpuSession) -> None:
    peers: dict[int, Child] = {}
    with suppress(EOFError):
        while True:
            pid = channel.recv()
            if pid is None:
                peer = Child(lambda own: serve(own, gpu_session))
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
