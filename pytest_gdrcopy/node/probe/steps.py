"""The probe: one short-lived process that finds a node's facts, so that pytest itself never starts CUDA."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_gdrcopy.cuda import CudaError, Device
from pytest_gdrcopy.driverfile import DriverFile
from pytest_gdrcopy.gdr import Connection, GdrError, Library, LibraryError, MappingFault
from pytest_gdrcopy.gdr.abi import FORCE_DMABUF, LINKER_NAME, SONAME
from pytest_gdrcopy.host import Host
from pytest_gdrcopy.isolation.process import ChildDied, run_forked
from pytest_gdrcopy.options.settings import CUDA_START_LIMIT, Settings
from pytest_gdrcopy.results.facts import Flavor, GpuFacts, LibraryFacts, NodeFacts, Problem
from pytest_gdrcopy.results.releases import defects_of
from pytest_gdrcopy.results.versions import at_least

from . import experiments
from .gdrdrv import read_driver
from .gpus import describe_gpu
from .imex import has_fabric, read_imex
from .machine import count_xids, read_machine, read_pci
from .nvml import open_nvml
from .reader import Reader

# Called before each step with what is known so far, the step and its time limit, so a crash loses little.
Progress = Callable[[NodeFacts, Problem, float], None]


class NodeProbe:
    def __init__(self, host: Host, settings: Settings, node: NodeFacts, progress: Progress) -> None:
        self.host, self.settings, self.node, self._progress = host, settings, node, progress
        self.reader = Reader(host, node.unread)
        self._connections: list[tuple[Connection, Flavor]] = []

    def run(self) -> None:
        node = self.node
        with self._step("files"):
            read_machine(self.reader, node)
            node.driver = read_driver(self.reader)
        with self._step("loader"):
            node.loader = {name: self._as_the_loader_sees(name) for name in (SONAME, LINKER_NAME)}
        devices: list[Device] = []
        with self._step("cuda", limit=CUDA_START_LIMIT):
            devices = self._find_gpus()
        if devices:
            with self._step("nvml", limit=CUDA_START_LIMIT):
                self._describe_hardware()
        with self._step("library"):
            library = self.host.library(self.settings.library)
            node.library = _describe_library(library)
        if node.library:
            for backend in ["gdrdrv", "dmabuf"] if self.settings.backend == "all" else [self.settings.backend]:
                with self._step("open", backend=backend):
                    self._connect(library, backend)
        for device, gpu in zip(devices, node.gpus, strict=True):
            self._try_gpu(device, gpu)
        for connection, flavor in self._connections:
            with self._step("close", backend=flavor.backend):
                connection.close()

    @contextmanager
    def _step(
        self, name: str, *, gpu: int | None = None, backend: str | None = None, limit: float = 0
    ) -> Iterator[None]:
        problem = Problem(name, "", gpu=gpu, backend=backend)
        self._progress(self.node, problem, max(limit, self.settings.timeout, 10))
        try:
            yield
        except (CudaError, GdrError, LibraryError, MappingFault, experiments.Corruption) as error:
            problem.message = str(error)
            problem.code = getattr(error, "result", getattr(error, "errno", None))
            if isinstance(error, experiments.Corruption):
                problem.step = "data"
            elif isinstance(error, CudaError) and gpu is not None:
                problem.step = "context"
            self.node.problems.append(problem)

    def _as_the_loader_sees(self, name: str) -> LibraryFacts | None:
        """In a fork: once a library is loaded, the loader finds it by its name wherever it came from."""
        try:
            return run_forked(lambda: _describe_library(self.host.library(name)), quiet=True)
        except (LibraryError, ChildDied):
            return None

    def _find_gpus(self) -> list[Device]:
        driver = self.host.cuda()
        self.node.cuda_version = driver.version()
        count = self.node.visible_gpus = driver.device_count()
        wanted = self.settings.gpus or range(count)
        if absent := [str(ordinal) for ordinal in wanted if ordinal >= count]:
            visible = ", ".join(map(str, range(count))) or "none"
            self.node.problems.append(
                Problem("select", f"there is no GPU {absent[0]}; the visible ones are: {visible}")
            )
            return []
        devices = [Device(ordinal, driver) for ordinal in wanted]
        self.node.gpus = [describe_gpu(device) for device in devices]
        return devices

    def _describe_hardware(self) -> None:
        with open_nvml(self.reader) as nvml:
            if nvml:
                nvml.describe(self.node.gpus)
                nvml.count(self.node.gpus)  # before our own context would count as another process
        for gpu in self.node.gpus:
            read_pci(self.reader, gpu)
        count_xids(self.reader, self.node.gpus)
        if has_fabric(self.node):
            self.node.imex = read_imex(self.reader, self.node, self.settings.imex_domain)

    def _connect(self, library: Library, wanted: str) -> None:
        node, driver = self.node, self.node.driver
        knows_dmabuf = at_least(library.version, "2.6")
        if wanted == "auto" and os.environ.get(FORCE_DMABUF) == "1" and knows_dmabuf:
            wanted = "dmabuf"
        if driver.device == "stale" and (wanted != "dmabuf" or not knows_dmabuf):
            raise LibraryError("gdr_open was not called, as it would open another driver's device")
        if driver.device == "ok" and wanted != "dmabuf":
            self._ask_version()
        connection = library.open(None if wanted == "auto" else wanted)
        flavor = Flavor(connection.backend, connection.backend, nvidia_module=node.nvidia_module)
        flavor.library_version = library.version
        if connection.backend == "gdrdrv":
            flavor.driver_version, flavor.defects = (
                driver.release or driver.version,
                [code.value for code in defects_of(driver)],
            )
        if node.gpus:
            flavor.platform = "coherent" if "coherent" in node.gpus[0].features else "pcie"
        experiments.read_claims(connection, flavor)
        self._connections.append((connection, flavor))
        node.flavors.append(flavor)

    def _ask_version(self) -> None:
        """Ask the driver itself: /sys may be hidden, and the library may refuse to connect."""
        file = DriverFile(self.host, self.host.open_driver())
        try:
            number = file.ask("version")[0]
            self.node.driver.loaded = True
            self.node.driver.version = self.node.driver.version or f"{number >> 16}.{number & 0xFFFF}"
        except OSError as error:
            self.node.unread["gdrdrv's version"] = f"its ioctl: {error.strerror}"
        finally:
            file.close()

    def _try_gpu(self, device: Device, gpu: GpuFacts) -> None:
        with self._step("context", gpu=gpu.ordinal, limit=CUDA_START_LIMIT):
            gpu.free_memory = device.free_memory()
        if gpu.free_memory is None:
            return
        for connection, flavor in self._connections if "rdma" in gpu.features else []:
            with self._step("mapping", gpu=gpu.ordinal, backend=flavor.backend):
                experiments.try_mapping(device, connection, flavor)
                experiments.try_large_pins(device, connection, gpu)
        with self._step("context", gpu=gpu.ordinal, limit=CUDA_START_LIMIT):
            device.close()


def _describe_library(library: Library) -> LibraryFacts:
    return LibraryFacts(library.path, library.version, list(library._addresses))
