"""VMM memory that another process can import, through a POSIX fd or a fabric handle."""

import ctypes

from cuda.bindings import driver as cu

from pytest_gdrcopy.hostmem import locate

from . import vmm
from .buffer import Allocator, Buffer
from .device import Device

_POSIX = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
_FABRIC = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_FABRIC
FABRIC_HANDLE_SIZE = 64


def allocate_shared(device: Device, size: int, fabric: bool) -> tuple[Buffer, int | bytes]:
    """A buffer of `size` rounded up, and its export: an fd that the caller closes, or a fabric handle."""
    handle_type = _FABRIC if fabric else _POSIX
    handle, length = vmm.create(device, size, rdma=False, handle_type=handle_type)
    buffer = _as_buffer(device, handle, length)
    exported = device.call("cuMemExportToShareableHandle", handle, handle_type, 0)
    return buffer, ctypes.string_at(exported.getPtr(), FABRIC_HANDLE_SIZE) if fabric else int(exported)


def import_shared(device: Device, exported: int | bytes, size: int) -> Buffer:
    if isinstance(exported, int):
        handle = device.call("cuMemImportFromShareableHandle", exported, _POSIX)
    else:
        address, _, _keep = locate(exported)
        handle = device.call("cuMemImportFromShareableHandle", address, _FABRIC)
    return _as_buffer(device, handle, size)


def _as_buffer(device: Device, handle: object, length: int) -> Buffer:
    address, release = vmm.attach(device, handle, length)
    return device._adopt(Buffer(device, address, length, Allocator.VMM_WITHOUT_RDMA, release))
