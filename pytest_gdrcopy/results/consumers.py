"""The programs that rely on GDRCopy: the copies that a node has, and what a run says of each program."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

CONSUMER_NAMES = "ucx", "nccl", "libfabric", "nvshmem", "aws-ofi-nccl", "intel-mpi"

# run: the real program was started. read: its file was. replayed: we made its calls, as it is not installed.
Basis = Literal["run", "read", "replayed"]


@dataclass
class OwnLibrary:
    """A libgdrapi that a program's RPATH or RUNPATH puts before the loader's."""

    path: str
    version: str
    symbols: list[str] = field(default_factory=list)


@dataclass
class Trial:
    """How the real program took to GDRCopy when it was started."""

    outcome: Literal["enabled", "disabled", "died"]
    detail: str


@dataclass
class InstalledConsumer:
    """One copy of a program, as its files tell it."""

    name: str
    path: str
    version: str | None = None
    named: bool = False  # found through --gdr-scan
    loads: list[str] = field(default_factory=list)  # its names for libgdrapi; none if built without GDRCopy
    calls: list[str] = field(default_factory=list)  # the functions of libgdrapi that it names
    binding: Literal["dlopen", "lazy", "now"] = "dlopen"
    knows_dmabuf: bool = False
    checks_headers: bool = False  # it compares the library's version with that of the headers it was built on
    own_library: OwnLibrary | None = None
    trials: dict[str, Trial] = field(default_factory=dict)  # by backend


@dataclass
class ConsumerFacts:
    installed: list[InstalledConsumer] = field(default_factory=list)
    unfinished: str | None = None  # why the search may have missed some


class Consumer(msgspec.Struct, kw_only=True):
    node: str
    name: str
    verdict: Literal["works", "fails", "untested"]
    detail: str
    required: bool
    basis: Basis | None = None  # None if untested, and in a report of release 0.1.0, which only replayed
    version: str | None = None  # of the copy that was judged
    path: str | None = None
