"""From a node's facts to its findings. It reads nothing itself."""

import errno
import os
from collections.abc import Iterator

from ..cuda.driver import DEVICE_UNAVAILABLE, NO_DEVICE, OUT_OF_MEMORY
from ..document import Finding
from ..settings import Settings
from ..units import MIB, format_size
from .codes import finding
from .consumers import obstacles
from .experiments import BAR1_RESERVE, BOUNDED_PINS, SMALL_BAR1
from .fabric_diagnosis import diagnose_fabric
from .facts import GpuFacts, NodeFacts, Problem
from .install_diagnosis import describe_install, why_gdrcopy_is_unusable

_STUB_LIBRARY = 34
_LEAST_ROOM = 32 * MIB
Clue = tuple[str, str]  # a code, and the evidence for it


def diagnose(node: NodeFacts, settings: Settings) -> list[Finding]:
    causes = [*_why_cuda_is_unusable(node), *why_gdrcopy_is_unusable(node, settings)]
    found = [finding(node.name, *cause) for cause in causes]
    for later in found[1:]:  # one failure names the first thing to mend; the rest only warn of what is next
        later["severity"] = "warning"
    found += [finding(node.name, *clue) for clue in describe_install(node, settings)]
    for gpu in node.gpus:
        found += [finding(node.name, *clue, gpu.ordinal) for clue in _diagnose_gpu(node, gpu)]
    found += diagnose_fabric(node)
    if node.flavors and (unusable := obstacles(node, node.flavors[0])):
        found.append(finding(node.name, "consumer-unusable", "; ".join(unusable.values())))
    return found


def _why_cuda_is_unusable(node: NodeFacts) -> Iterator[Clue]:
    for problem in node.problems:
        if problem.step == "probe":
            yield "probe-failed", problem.message
        elif problem.step == "select":
            yield "gpu-not-found", problem.message
        elif problem.step == "cuda" and problem.code == NO_DEVICE:
            hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
            yield "no-gpu", problem.message + ("" if hidden is None else f"; CUDA_VISIBLE_DEVICES={hidden!r}")
        elif problem.step == "cuda":
            yield "cuda-missing" if problem.code in (None, _STUB_LIBRARY) else "cuda-broken", problem.message
    if node.visible_gpus == 0 and not node.problems:
        yield "no-gpu", "cuDeviceGetCount gives 0"


def _diagnose_gpu(node: NodeFacts, gpu: GpuFacts) -> Iterator[Clue]:
    if problem := next((problem for problem in node.problems if problem.gpu == gpu.ordinal), None):
        if problem.step != "probe":
            yield _code_of(problem, gpu), problem.message
    elif gpu.free_memory is not None and gpu.free_memory < 2 * _LEAST_ROOM:
        yield "gpu-full", f"{format_size(gpu.free_memory)} are free"
    elif "rdma" not in gpu.features:
        yield "no-gpudirect-rdma", f"{gpu.name} reports GPU_DIRECT_RDMA_SUPPORTED = 0"
    elif _is_crowded(gpu):
        yield "bar1-full", f"{format_size(gpu.bar1_free or 0)} of BAR1 are free"
    if gpu.bar1_total is not None and gpu.bar1_total <= SMALL_BAR1:
        yield "small-bar1", f"BAR1 is {format_size(gpu.bar1_total)}"
    if gpu.largest_pin is not None and gpu.largest_pin < BOUNDED_PINS[0]:
        tried = f"a pin of {format_size(BOUNDED_PINS[0])} gives ENOMEM, and one of {format_size(gpu.largest_pin)} works"
        yield "small-bar1", f"{tried}; BAR1's size cannot be read, so other jobs may also be filling it"
    if gpu.other_processes:
        yield ("gpu-shared", f"NVML lists {gpu.other_processes}; device-wide checks are off, and timings may suffer")
    if gpu.compute_mode == "exclusive":
        yield "exclusive-mode", "the compute mode is EXCLUSIVE_PROCESS"
    if gpu.pcie_link and gpu.pcie_link_max and _width(gpu.pcie_link) < _width(gpu.pcie_link_max):
        yield "pcie-link-narrow", f"the link is {gpu.pcie_link}, of {gpu.pcie_link_max}"


def _code_of(problem: Problem, gpu: GpuFacts) -> str:
    if problem.step == "context":
        return code_of_cuda_error(problem.code, gpu)
    if problem.step == "data":
        return "data-corruption"
    return "bar1-full" if _is_crowded(gpu) and problem.code in (errno.ENOMEM, OUT_OF_MEMORY) else "mapping-failed"


def _is_crowded(gpu: GpuFacts) -> bool:
    return gpu.bar1_free is not None and gpu.bar1_free < BAR1_RESERVE + _LEAST_ROOM


def code_of_cuda_error(result: int | None, gpu: GpuFacts) -> str:
    if result == OUT_OF_MEMORY:
        return "gpu-full"
    return "gpu-busy" if result == DEVICE_UNAVAILABLE or gpu.compute_mode == "prohibited" else "cuda-broken"


def _width(link: str) -> int:
    return int(link.rpartition("x")[2])
