"""What the benchmarks share: CPU placement, buffers of the size asked for, and a way to record a result."""

import errno
from collections.abc import Callable
from typing import Any

import psutil
import pytest

from pytest_gdrcopy.cuda import Allocator, Buffer
from pytest_gdrcopy.gdr import GdrError, LibraryError, Mapping, MappingType
from pytest_gdrcopy.isolation.gpu_session import GpuSession
from pytest_gdrcopy.results.codes.speed import SpeedCode
from pytest_gdrcopy.results.findings import Inconclusive
from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.notes import CaseNotes, Timed
from pytest_gdrcopy.target import Target
from pytest_gdrcopy.units import GIB, GPU_PAGE, MIB, format_size, round_up

from .timing import Timing


class Bench:
    def __init__(
        self, gpu_session: GpuSession, target: Target, notes: CaseNotes, is_suspect: Callable[[Measurement], bool]
    ) -> None:
        self.target, self.settings = target, target.settings.bench
        self.requested_type = MappingType.__members__.get(self.settings.mapping.upper(), MappingType.NONE)
        self._gpu_session, self._notes, self.is_suspect = gpu_session, notes, is_suspect
        self._conditions: dict[str, Any] = {"placement": None, "mapping_type": None, "allocator": None}

    def bind(self, placement: str) -> None:
        """Run on the CPUs of the GPU's NUMA node, or of the others, as far as our cpuset has them."""
        own, nodes = str(self.target.gpu.numa_node), self.target.node.numa_cpus
        cpus = [cpu for node, some in nodes.items() if (node == own) == (placement == "near") for cpu in some]
        if own in nodes and cpus:
            psutil.Process().cpu_affinity(cpus)
            self._conditions["placement"] = placement

    def allocate(self, size: int, *, to_map: bool) -> Buffer:
        """GPU memory for `size` bytes. A size that the user chose may take more than a case's usual share."""
        gpu, length = self.target.gpu, round_up(size, GPU_PAGE)
        if self.settings.sizes is None and not self.settings.offset and length > self.target.room:
            pytest.skip(f"needs {format_size(length)} to spare, of GPU memory and of BAR1")
        limits = {"the GPU's free memory": gpu.free_memory}
        if to_map:
            limits["BAR1's free space"] = gpu.bar1_free or gpu.bar1_total
        for name, limit in limits.items():
            if limit is not None and length > limit:
                raise Inconclusive(
                    SpeedCode.CANNOT_MEASURE, f"{format_size(size)} is beyond {name}, {format_size(limit)}"
                )
        if self.settings.allocator == "vmm" and "vmm-rdma" not in gpu.features:
            raise Inconclusive(SpeedCode.CANNOT_MEASURE, "this GPU cannot pin VMM memory")
        self._conditions["allocator"] = self.settings.allocator
        return self._gpu_session.gpu.allocate(length, self.settings.allocator)

    def allocate_host(self, size: int) -> Buffer:
        if size > 64 * MIB and size + GIB > psutil.virtual_memory().available:
            raise Inconclusive(SpeedCode.CANNOT_MEASURE, f"{format_size(size)} is beyond the host's free memory")
        return self._gpu_session.gpu.allocate(size, Allocator.PINNED_HOST)

    def map(self, buffer: Buffer) -> Mapping:
        try:
            pin = self._gpu_session.gdr.pin(buffer)
        except GdrError as error:
            if error.errno == errno.ENOMEM and buffer.size > self.target.room:
                raise Inconclusive(
                    SpeedCode.CANNOT_MEASURE, f"{format_size(buffer.size)} is beyond BAR1: {error}"
                ) from None
            raise
        try:
            mapping = pin.map(mapping_type=self.requested_type or None)
        except (GdrError, LibraryError) as error:
            unusual = self.settings.mapping not in ("default", self.target.flavor.mapping_type)
            if isinstance(error, LibraryError) or (unusual and error.errno in (errno.ENOTSUP, errno.EINVAL)):
                raise Inconclusive(
                    SpeedCode.CANNOT_MEASURE, f"there are no {self.settings.mapping} mappings here: {error}"
                ) from None
            raise
        self._conditions["mapping_type"] = (
            self.settings.mapping if self.requested_type else self.target.flavor.mapping_type
        )
        return mapping

    def record(self, name: str, size: int, timing: Timing, **conditions: Any) -> None:
        target = self.target
        measurement = Measurement(
            node=target.node.name,
            name=name,
            size=size,
            simulated=target.node.simulated,
            gpu=target.gpu.ordinal,
            flavor=target.flavor.name if target.needs_gdrcopy else None,
            **timing.statistics(),
            **(self._conditions | conditions),
        )
        self._notes.timed.append(Timed(measurement, timing.thinned()))
