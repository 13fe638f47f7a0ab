"""One process's hold on a GPU. Contexts, the library and what is `kept` stay warm; the rest goes after each case."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeVar

from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.cuda import Buffer, Device
from pytest_gdrcopy.gdr import Connection, Library
from pytest_gdrcopy.host import Host
from pytest_gdrcopy.host.driverfile import DriverFile
from pytest_gdrcopy.results.codes.defects import DefectCode

T = TypeVar("T")


class GpuSession:
    def __init__(self, host: Host, target: Target) -> None:
        self.host, self.target = host, target
        self.held = host.holdings()  # as of the end of the last case
        self._library: Library | None = None
        self._devices: dict[int, Device] = {}
        self._files: list[DriverFile] = []
        self._kept: dict[object, tuple[Any, set[Buffer]]] = {}

    @property
    def gpu(self) -> Device:
        return self.device(self.target.gpu.ordinal)

    @cached_property
    def gdr(self) -> Connection:
        """Each case has a connection of its own, because gdrdrv can mix up handles within a connection."""
        return self.library().open(self.target.flavor.backend)

    def device(self, ordinal: int) -> Device:
        if ordinal not in self._devices:
            self._devices[ordinal] = Device(ordinal, self.host.cuda())
        return self._devices[ordinal]

    def library(self) -> Library:
        """The library under test. A case loads no other."""
        if self._library is None:
            self._library = self.host.library(self.target.settings.library)
            safe = DefectCode.USE_AFTER_FREE not in self.target.flavor.defects
            self._library.may_abandon_mappings = safe or self.target.settings.allow_unsafe
        return self._library

    def kept(self, make: Callable[[Device], T]) -> T:
        """What `make` gave when a case first asked. Its buffers outlast the case, unless a test closes the device."""
        if make not in self._kept or any(buffer.freed for buffer in self._kept[make][1]):
            of_the_case = set(self.gpu.buffers)
            self._kept[make] = make(self.gpu), self.gpu.buffers.keys() - of_the_case
        result: T = self._kept[make][0]
        return result

    def open_driver(self) -> DriverFile:
        self._files.append(DriverFile(self.host, self.host.open_driver()))
        return self._files[-1]

    def release(self) -> None:
        """Unmap, unpin, close and only then free. A step that fails does not keep the others from running."""
        self.__dict__.pop("gdr", None)
        with ExitStack() as steps:  # they run in reverse
            for device in self._devices.values():
                for buffer in list(device.buffers):
                    if not any(buffer in buffers for _, buffers in self._kept.values()):
                        steps.push(buffer)
            for connection in list(self._library.connections) if self._library else ():
                steps.push(connection)
            while self._files:
                steps.callback(self._files.pop().close)
