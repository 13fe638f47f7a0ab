"""What CUDA says of a GPU without a context."""

import uuid

from pytest_gdrcopy.cuda import Device
from pytest_gdrcopy.results.facts import ComputeMode, GpuFacts

FEATURES = {
    "rdma": "GPU_DIRECT_RDMA_SUPPORTED",
    "vmm": "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
    "vmm-rdma": "GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED",
    "dmabuf": "DMA_BUF_SUPPORTED",
    "pools": "MEMORY_POOLS_SUPPORTED",
    "managed": "MANAGED_MEMORY",
    "posix-handles": "HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED",
    "fabric-handles": "HANDLE_TYPE_FABRIC_SUPPORTED",
    "coherent": "PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES",
}
_COMPUTE_MODES: dict[int, ComputeMode] = {0: "default", 2: "prohibited"}


def describe_gpu(device: Device) -> GpuFacts:
    call, handle = device.driver.call, device.handle
    capability = (device.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return GpuFacts(
        ordinal=device.ordinal,
        name=_text(call("cuDeviceGetName", 256, handle)),
        uuid=f"GPU-{uuid.UUID(bytes=bytes(call('cuDeviceGetUuid', handle).bytes))}",
        pci_address=_text(call("cuDeviceGetPCIBusId", 32, handle)).lower(),
        compute_capability=".".join(map(str, capability)),
        compute_mode=_COMPUTE_MODES.get(device.attribute("COMPUTE_MODE"), "exclusive"),
        features=[feature for feature, attribute in FEATURES.items() if device.attribute(attribute)],
        total_memory=int(call("cuDeviceTotalMem", handle)),
    )


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace").strip()
