"""A second process with a CUDA context of its own, driven through proxies of its objects."""

from __future__ import annotations

import inspect
import io
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.reduction import recv_handle, send_handle
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pytest_gdrcopy.cuda import Buffer, Device
from pytest_gdrcopy.cuda.sharing import allocate_shared, import_shared
from pytest_gdrcopy.gdr import Connection, Library, Mapping, Pin
from pytest_gdrcopy.host.driverfile import DriverFile

from .gpu_session import GpuSession
from .process import Channel, ChildDied, name_in_logs

if TYPE_CHECKING:
    from .fork_server import PeerForkServer

T = TypeVar("T")
_STAYS_IN_THE_PEER = Buffer, Connection, Device, DriverFile, Library, Mapping, Pin, GpuSession


class Peer:
    """Buffers, pins and mappings that the peer makes stay there, and are used here as if they were ours."""

    def __init__(self, fork_server: PeerForkServer, pid: int, channel: Channel) -> None:
        self.pid = pid
        self.alive = True
        self._fork_server, self._channel = fork_server, channel
        self._gpu_session = cast(GpuSession, _Proxy(self, 0))
        self._fds: list[int] = []

    @property
    def gpu(self) -> Device:
        return self._gpu_session.gpu

    @property
    def gdr(self) -> Connection:
        return self._gpu_session.gdr

    def call(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        """Run a module-level function in the peer. It gets the peer's own objects in place of proxies."""
        return cast(T, self._ask((function, arguments, keywords)))

    def send_fd(self, fd: int) -> int:
        """Pass an fd over a socket, and return its number in the peer, which keeps it until the test ends."""
        self._fds.append(self._ask(None, fd))
        return self._fds[-1]

    def take_fd(self, fd: int) -> int:
        """A copy of one of the peer's fds, which the caller closes."""
        self._channel.send_bytes(pickle.dumps(fd))
        return recv_handle(self._channel)

    def shared_buffer(self, size: int) -> tuple[Buffer, Buffer]:
        """New GPU memory, as this process's buffer, which can be pinned, and as the peer's."""
        ours, fd = allocate_shared(self._fork_server.gpu_session.gpu, size, fabric=False, pinnable=True)
        try:
            return ours, self.call(import_shared, self.gpu, self.send_fd(int(fd)), ours.size)
        finally:
            os.close(int(fd))

    def kill(self) -> None:
        """SIGKILL it, and wait until the kernel has released all that it held."""
        self._end()

    def _start_context(self) -> None:
        """Have it begin to make its context. Ask nothing else of it until `_await_context`."""
        self._send((_make_context, (self._gpu_session,), {}))

    def _await_context(self) -> None:
        self._receive()

    def _reset(self) -> None:
        while self.alive and self._fds:
            self.call(os.close, self._fds.pop())
        if self.alive:
            self._gpu_session.release()

    def _end(self) -> ChildDied:
        if not self.alive:
            return ChildDied("is dead")
        self.alive = False
        death = self._fork_server.kill_peer(self.pid)
        self._channel.close()
        return death

    def _ask(self, request: object, fd: int | None = None) -> Any:
        self._send(request, fd)
        return self._receive()

    def _send(self, request: object, fd: int | None = None) -> None:
        message = _dump(request, lambda item: item._number if isinstance(item, _Proxy) else None)
        try:
            self._channel.send_bytes(message)
            if fd is not None:
                send_handle(self._channel, fd, self.pid)
        except OSError:
            raise self._lost() from None

    def _receive(self) -> Any:
        try:
            answer = self._channel.recv_bytes()
        except (EOFError, OSError):
            raise self._lost() from None
        result, error = _load(answer, lambda number: _Proxy(self, number))
        if error:
            raise error
        return result

    def _lost(self) -> ChildDied:
        death = self._end()
        return ChildDied(f"the peer {death}", death.signal)


class _Proxy:
    def __init__(self, peer: Peer, number: int) -> None:
        self._peer, self._number = peer, number

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_pytestfixturefunction":
            raise AttributeError(name)
        return self._peer.call(getattr, self, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._peer.call(self, *arguments, **keywords)

    def __enter__(self) -> _Proxy:
        return self

    def __exit__(self, *_: object) -> None:
        if self._peer.alive:
            self._peer.call(self._peer.call(getattr, self, "__exit__"))

    def __repr__(self) -> str:
        return f"<object {self._number} of peer {self._peer.pid}>"


def serve(channel: Channel, gpu_session: GpuSession) -> None:
    """The peer's side. A request is a call, None before an fd comes, or the number of an fd to send."""
    name_in_logs(f"peer of {gpu_session.target.id}")
    objects: list[object] = [gpu_session]

    def keep(item: object) -> int | None:
        if not (isinstance(item, _STAYS_IN_THE_PEER) or item is gpu_session.host or inspect.ismethod(item)):
            return None
        objects.append(item)
        return len(objects) - 1

    def failure(error: BaseException) -> bytes:
        """The error itself if it survives pickling, and otherwise its text."""
        with suppress(Exception):
            if isinstance(error, Exception):
                _load(answer := _dump((None, error), keep), objects.__getitem__)
                return answer
        return _dump((None, AssertionError(f"in the peer, {type(error).__name__}: {error}")), keep)

    while True:
        try:
            message = channel.recv_bytes()
        except EOFError:
            return
        try:
            request = _load(message, objects.__getitem__)
            if isinstance(request, int):
                send_handle(channel, request, os.getppid())
                continue
            result = request[0](*request[1], **request[2]) if request else recv_handle(channel)
            answer = _dump((result, None), keep)
        except BaseException as error:  # pytest.fail's too
            answer = failure(error)
        channel.send_bytes(answer)


def _make_context(gpu_session: GpuSession) -> None:
    gpu_session.gpu.make_current()


def _dump(value: object, refer: Callable[[Any], int | None]) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            return refer(item)

    stream = io.BytesIO()
    Pickler(stream).dump(value)
    return stream.getvalue()


def _load(message: bytes, resolve: Callable[[int], object]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: Any) -> object:
            return resolve(number)

    return Unpickler(io.BytesIO(message)).load()
