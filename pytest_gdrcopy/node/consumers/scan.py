"""The search for installed consumers. It runs in a process of its own, while the probe waits for CUDA."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_gdrcopy.isolation.process import Channel, Child, ChildDied, ChildHung
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.consumers import ConsumerFacts, InstalledConsumer
from pytest_gdrcopy.results.facts import NodeFacts

from .judging import deciding_copies
from .nccl import try_nccl
from .places import files_under, usual_files
from .programs import program_of

_SHORT_WAIT = 0.8  # after the probe, in a run that names no consumer and no place, or that is interrupted
_log = logging.getLogger(__name__)


class ConsumerScan:
    """Starts as it is entered. A simulated node has only what --gdr-scan names."""

    def __init__(self, settings: Settings, simulated: bool) -> None:
        self._settings, self._simulated = settings, simulated
        self._child: Child | None = None
        self._found = ConsumerFacts()

    def __enter__(self) -> "ConsumerScan":
        if self._settings.scan or not self._simulated:
            try:
                self._child = Child(self._search)
            except OSError as error:
                self._found.unfinished = str(error)
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child.kill()

    def finish(self, node: NodeFacts, in_a_hurry: bool = False) -> None:
        """Put what was found into the facts, and start the real NCCL if it is required."""
        node.consumers = self._found
        if self._child:
            is_asked_for = self._settings.consumers or self._settings.scan
            self._collect(self._child, self._settings.timeout if is_asked_for and not in_a_hurry else _SHORT_WAIT)
        if self._found.unfinished:
            node.unread["the whole list of installed consumers"] = self._found.unfinished
        # With a stale device node, gdr_open would open another driver's device.
        if "nccl" in self._settings.consumers and not self._simulated and node.driver.device != "stale":
            for copy in (copy for copy in deciding_copies("nccl", node) if copy.path and copy.loads):
                with contextlib.suppress(OSError):  # no process or file to spare: its file still tells
                    trials = {flavor.backend: try_nccl(copy.path, flavor.backend) for flavor in node.flavors}
                    copy.trials = {backend: trial for backend, trial in trials.items() if trial}

    def _collect(self, child: Child, wait: float) -> None:
        deadline = time.monotonic() + wait
        try:
            while message := child.receive(deadline - time.monotonic()):
                if isinstance(message, InstalledConsumer):
                    self._found.installed.append(message)
                else:
                    self._found.unfinished = message
        except ChildDied as death:
            self._found.unfinished = f"it took over {wait:g} s" if isinstance(death, ChildHung) else f"it {death}"
        _log.debug("consumers: %s", self._found)

    def _search(self, channel: Channel) -> None:
        seen: set[object] = set()
        for place in self._settings.scan:
            try:
                if os.path.isfile(place) and not any(_consumers_among([Path(place)], set())):
                    channel.send(f"--gdr-scan: {place}: not the library of a consumer that we know, or unreadable")
                for copy in _consumers_among(files_under(place), seen):
                    copy.named = True
                    if self._simulated:
                        copy.own_library = None  # a real library is no part of the simulation
                    channel.send(copy)
            except OSError as error:
                channel.send(f"--gdr-scan: {place}: {error.strerror}")
        for copy in () if self._simulated else _consumers_among(usual_files(), seen):
            channel.send(copy)
        channel.send(None)


def _consumers_among(files: Iterable[Path], seen: set[object]) -> Iterator[InstalledConsumer]:
    for path in files:
        if not (name := program_of(path.name)):
            continue
        try:
            real = path.resolve(strict=True)
            identity = real.parent, name, real.stat().st_size  # a wheel has copies where a package has links
        except (OSError, RuntimeError):
            continue
        if identity not in seen:
            seen.add(identity)
            from .files import read_consumer  # late: pyelftools takes longer to import than a search that finds nothing

            if copy := read_consumer(name, path):
                yield copy
