"""From a node's facts to its findings. It reads nothing itself."""

import errno
import os
from collections.abc import Iterator

from pytest_gdrcopy.cuda.driver import DEVICE_UNAVAILABLE, NO_DEVICE, OUT_OF_MEMORY
from pytest_gdrcopy.node.consumers.programs import obstacles
from pytest_gdrcopy.node.probe.experiments import BOUNDED_PINS
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.codes.consumers import ConsumerCode
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.facts import GpuFacts, NodeFacts, Problem
from pytest_gdrcopy.results.findings import Code, Finding, finding
from pytest_gdrcopy.target import BAR1_RESERVE, SMALL_BAR1
from pytest_gdrcopy.units import MIB, format_size

from .fabric import diagnose_fabric
from .install import describe_install, why_gdrcopy_is_unusable

_STUB_LIBRARY = 34
_LEAST_ROOM = 32 * MIB
Clue = tuple[Code, str]  # a code, and the evidence for it


def diagnose(node: NodeFacts, settings: Settings) -> list[Finding]:
    causes = [*_why_cuda_is_unusable(node), *why_gdrcopy_is_unusable(node, settings)]
    found = [finding(node.name, *cause) for cause in causes]
    for later in found[1:]:  # one failure names the first thing to mend; the rest only warn of what is next
        later.severity = "warning"
    found += [finding(node.name, *clue) for clue in describe_install(node, settings)]
    for gpu in node.gpus:
        found += [finding(node.name, *clue, gpu.ordinal) for clue in _diagnose_gpu(node, gpu)]
    found += diagnose_fabric(node)
    if node.flavors and (unusable := obstacles(node, node.flavors[0])):
        found.append(finding(node.name, ConsumerCode.CONSUMER_UNUSABLE, "; ".join(unusable.values())))
    return found


def _why_cuda_is_unusable(node: NodeFacts) -> Iterator[Clue]:
    for problem in node.problems:
        if problem.step == "probe":
            yield GpuCode.PROBE_FAILED, problem.message
        elif problem.step == "select":
            yield GpuCode.GPU_NOT_FOUND, problem.message
        elif problem.step == "cuda" and problem.code == NO_DEVICE:
            hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
            yield GpuCode.NO_GPU, problem.message + ("" if hidden is None else f"; CUDA_VISIBLE_DEVICES={hidden!r}")
        elif problem.step == "cuda":
            yield (
                GpuCode.CUDA_MISSING if problem.code in (None, _STUB_LIBRARY) else GpuCode.CUDA_BROKEN,
                problem.message,
            )
    if node.visible_gpus == 0 and not node.problems:
        yield GpuCode.NO_GPU, "cuDeviceGetCount gives 0"


def _diagnose_gpu(node: NodeFacts, gpu: GpuFacts) -> Iterator[Clue]:
    if problem := next((problem for problem in node.problems if problem.gpu == gpu.ordinal), None):
        if problem.step != "probe":
            yield _code_of(problem, gpu), problem.message
    elif gpu.free_memory is not None and gpu.free_memory < 2 * _LEAST_ROOM:
        yield GpuCode.GPU_FULL, f"{format_size(gpu.free_memory)} are free"
    elif "rdma" not in gpu.features:
        yield GpuCode.NO_GPUDIRECT_RDMA, f"{gpu.name} reports GPU_DIRECT_RDMA_SUPPORTED = 0"
    elif _is_crowded(gpu):
        yield GpuCode.BAR1_FULL, f"{format_size(gpu.bar1_free or 0)} of BAR1 are free"
    if gpu.bar1_total is not None and gpu.bar1_total <= SMALL_BAR1:
        yield GpuCode.SMALL_BAR1, f"BAR1 is {format_size(gpu.bar1_total)}"
    if gpu.largest_pin is not None and gpu.largest_pin < BOUNDED_PINS[0]:
        tried = f"a pin of {format_size(BOUNDED_PINS[0])} gives ENOMEM, and one of {format_size(gpu.largest_pin)} works"
        yield GpuCode.SMALL_BAR1, f"{tried}; BAR1's size cannot be read, so other jobs may also be filling it"
    if gpu.other_processes:
        yield (
            GpuCode.GPU_SHARED,
            f"NVML lists {gpu.other_processes}; device-wide checks are off, and timings may suffer",
        )
    if gpu.compute_mode == "exclusive":
        yield GpuCode.EXCLUSIVE_MODE, "the compute mode is EXCLUSIVE_PROCESS"
    if gpu.pcie_link and gpu.pcie_link_max and _width(gpu.pcie_link) < _width(gpu.pcie_link_max):
        yield GpuCode.PCIE_LINK_NARROW, f"the link is {gpu.pcie_link}, of {gpu.pcie_link_max}"


def _code_of(problem: Problem, gpu: GpuFacts) -> Code:
    if problem.step == "context":
        return code_of_cuda_error(problem.code, gpu)
    if problem.step == "data":
        return GpuCode.DATA_CORRUPTION
    return (
        GpuCode.BAR1_FULL
        if _is_crowded(gpu) and problem.code in (errno.ENOMEM, OUT_OF_MEMORY)
        else GpuCode.MAPPING_FAILED
    )


def _is_crowded(gpu: GpuFacts) -> bool:
    return gpu.bar1_free is not None and gpu.bar1_free < BAR1_RESERVE + _LEAST_ROOM


def code_of_cuda_error(result: int | None, gpu: GpuFacts) -> Code:
    if result == OUT_OF_MEMORY:
        return GpuCode.GPU_FULL
    return GpuCode.GPU_BUSY if result == DEVICE_UNAVAILABLE or gpu.compute_mode == "prohibited" else GpuCode.CUDA_BROKEN


def _width(link: str) -> int:
    return int(link.rpartition("x")[2])
