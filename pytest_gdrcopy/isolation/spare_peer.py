"""An unused peer for a case that kills one. Its context is made ahead, while other cases run."""

from contextlib import suppress

from .fork_server import PEER_ERRORS, PeerForkServer
from .peer import Peer


class SparePeer:
    def __init__(self, fork_server: PeerForkServer) -> None:
        self.context_size: int | None = None  # by how much free GPU memory fell while the context was made
        self._fork_server = fork_server
        self._peer: Peer | None = None
        self._free_before = 0

    @property
    def is_starting(self) -> bool:
        return self._peer is not None and self.context_size is None

    def start(self) -> None:
        """Call it between cases, as it reads the free memory."""
        if self._peer is None:
            with suppress(*PEER_ERRORS):
                self._free_before = self._free_memory()
                self._peer = self._fork_server.start_peer()

    def wait(self, limit: float) -> None:
        """Until nothing of it changes the GPU's memory: it has its context, or is killed. Between cases too."""
        with suppress(*PEER_ERRORS):
            if self._peer and self._peer._has_answered(limit):
                self._peer._await_context()
                self.context_size = self._free_before - self._free_memory()
        if self.is_starting:
            self.take().kill()

    def take(self) -> Peer:
        """The spare, or else a new peer that has no context yet."""
        peer, self._peer, self.context_size = self._peer, None, None
        return peer or self._fork_server.new_peer()

    def _free_memory(self) -> int:
        return self._fork_server.gpu_session.gpu.free_memory()
