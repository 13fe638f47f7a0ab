"""A buffer on each GPU of the job, exported as a fabric handle and imported by the other GPUs."""

import zlib
from collections.abc import Mapping
from typing import TypeVar

from pytest_gdrcopy.base.units import GPU_BLOCK, GPU_PAGE
from pytest_gdrcopy.case.patterns import pattern
from pytest_gdrcopy.cuda import Buffer, CudaError, Device
from pytest_gdrcopy.cuda.driver import OUT_OF_MEMORY
from pytest_gdrcopy.cuda.sharing import allocate_shared, import_shared
from pytest_gdrcopy.results.codes.rack import RackCode
from pytest_gdrcopy.results.findings import Code, Defect, Inconclusive
from pytest_gdrcopy.results.rack import Gpu, Pair

from .blame import blame
from .ranks import Ranks

K = TypeVar("K")
V = TypeVar("V")


def content(gpu: Gpu, size: int = GPU_PAGE, *, offset: int = 0, version: int = 0) -> bytes:
    """Bytes that tell which GPU they came from. A new mesh's buffers begin with the default."""
    return pattern(size, version, start=zlib.crc32(str(gpu).encode()) + offset)


class Mesh:
    """The constructor, `share`, `wait` and `judge` are collective: every rank in the case calls them."""

    def __init__(
        self,
        ranks: Ranks,
        devices: Mapping[Gpu, Device],
        size: int,
        *,
        pinnable: bool = False,
        within_nodes: bool = False,
    ) -> None:
        self.devices = devices  # this rank's
        self.buffers: dict[Gpu, Buffer] = {}
        self.imports: dict[Pair, Buffer] = {}  # the peer's buffer, as one of our GPUs sees it
        self.live: set[Gpu] = set()  # the GPUs whose ranks are still in the case
        self._ranks = ranks
        self._staging = {gpu: device.allocate(GPU_BLOCK) for gpu, device in devices.items()}
        exports, refusals = {}, {}
        for gpu, device in devices.items():
            try:
                self.buffers[gpu], handle = allocate_shared(device, size, fabric=True, pinnable=pinnable)
            except CudaError as error:
                raise Defect(RackCode.IMPORT_FAILS, f"{gpu} cannot export memory: {_unless_full(error)}") from None
            self.buffers[gpu].write(content(gpu))
            exports[gpu] = handle, self.buffers[gpu].size
        exports = self.share(exports)
        self.gpus = sorted(exports)
        self.pairs = [
            Pair(gpu, peer)
            for gpu in self.gpus
            for peer in self.gpus
            if gpu.node != peer.node or (within_nodes and gpu != peer)
        ]
        for pair in (pair for pair in self.pairs if pair.gpu in devices):
            try:
                self.imports[pair] = import_shared(devices[pair.gpu], *exports[pair.peer])
            except CudaError as error:
                refusals[pair] = f"{pair.gpu} importing from {pair.peer}: {_unless_full(error)}"
        self._blame(RackCode.IMPORT_FAILS, refusals)

    def share(self, own: Mapping[K, V]) -> dict[K, V]:
        """Every rank's entries together."""
        parts = self._ranks.exchange((list(self.devices), dict(own)))
        self.live = {gpu for gpus, _ in parts for gpu in gpus}
        return {key: value for _, entries in parts for key, value in entries.items()}

    def wait(self) -> None:
        """A barrier, which also updates `live`."""
        self.share({})

    def judge(self, code: Code, troubles: Mapping[Pair, str]) -> None:
        """Fail on the ranks that are to blame. The others go on, without the pairs that were bad."""
        peers = {pair.peer for pair in self.imports}
        self._blame(code, troubles)
        if self.live.isdisjoint(peers):
            raise Inconclusive(RackCode.NO_PARTNER, "every GPU that this node imported from left during the case")

    def _blame(self, code: Code, troubles: Mapping[Pair, str]) -> None:
        shared = self.share(troubles)
        # A rank that has crashed took its memory with it, and has its own failure.
        self.pairs = [pair for pair in self.pairs if self.live.issuperset(pair)]
        bad = {pair: trouble for pair, trouble in shared.items() if self.live.issuperset(pair)}
        culprits = blame(bad, self.pairs)
        if ours := [culprit for culprit in culprits if self._answers_for(culprit.gpu, culprit.kind == "node")]:
            kind, gpu, pairs = ours[0]
            who = {"node": f"all GPUs of {gpu.node}", "gpu": str(gpu), "link": "one link"}[kind]
            more = f"; and {len(ours) - 1} more like it" if ours[1:] else ""
            raise Defect(code, f"{who}, in {len(pairs)} of the job's {len(self.pairs)} pairs: {bad[pairs[0]]}{more}")
        self.pairs = [pair for pair in self.pairs if pair not in bad]
        for pair in bad.keys() & self.imports.keys():
            self.imports.pop(pair).free()

    def read(self, pair: Pair, size: int, offset: int = 0) -> bytearray:
        """Through a buffer on our own GPU, so that it is this GPU that reads, and over the fabric."""
        staging = self._staging[pair.gpu]
        self._copy(pair.gpu, staging.address, self.imports[pair].address + offset, size)
        return staging.read(size)

    def write(self, pair: Pair, data: bytes, offset: int = 0) -> None:
        staging = self._staging[pair.gpu]
        staging.write(data)
        self._copy(pair.gpu, self.imports[pair].address + offset, staging.address, len(data))

    def _answers_for(self, gpu: Gpu, whole_node: bool) -> bool:
        return gpu in self.devices or (whole_node and any(own.node == gpu.node for own in self.devices))

    def _copy(self, gpu: Gpu, to: int, source: int, size: int) -> None:
        self.devices[gpu].call("cuMemcpy", to, source, size)
        self.devices[gpu].call("cuCtxSynchronize")


def _unless_full(error: CudaError) -> CudaError:
    """A full GPU is no fault of the fabric."""
    if error.result == OUT_OF_MEMORY:
        raise error
    return error
