"""The CUDA driver's allocators and exports."""

import ctypes
import itertools
import os
import random
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from cuda.bindings import driver as cu

from pytest_gdrcopy.cuda.sharing import FABRIC_HANDLE_SIZE
from pytest_gdrcopy.hostmem import map_memory, unmap_memory
from pytest_gdrcopy.units import GPU_BLOCK, MIB, round_up

from .faults.cuda import CudaFault
from .faults.driver import DriverFault
from .faults.node import NodeFault
from .vram import EXPORTS, position
from .world import World

INVALID_VALUE, OUT_OF_MEMORY, NOT_PERMITTED = 1, 2, 800
_FIRST_ADDRESS = 0x300_0000_0000  # where no host pointer is
_FABRIC = int(cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_FABRIC)


class Refusal(Exception):
    """Its argument is the CUresult."""


@dataclass(eq=False)
class Physical:
    fd: int  # holds the memory
    offset: int
    size: int
    pinnable: bool


@dataclass(eq=False)
class Block:
    """Physical memory at a device address."""

    address: int
    physical: Physical
    used: int = 0
    tenants: int = 0


@dataclass(eq=False)
class Allocation:
    address: int
    size: int
    kind: str  # plain, vmm, pool, managed, host
    block: Block | None
    identity: int
    synchronous: bool = False

    @property
    def pinnable(self) -> bool:
        return self.block is not None and self.block.physical.pinnable


class Memory:
    def __init__(self, world: World) -> None:
        self.owner: int | None = None  # the process that initialized CUDA
        self.current = threading.local()
        self.on_unmap: Callable[[Block], None] = lambda block: None
        self._world, self._vram, self._faults = world, world.vram, world.faults
        self._allocations: dict[int, Allocation] = {}
        self._reserved: dict[int, int] = {}
        self._shared_block: dict[int, Block] = {}
        self._identities = itertools.count(1)
        self._noise = random.Random(0)

    @property
    def token(self) -> int:
        return 0x70C0000000 + (self.owner or 0)

    def find(self, address: int) -> Allocation | None:
        return next((a for a in list(self._allocations.values()) if a.address <= address < a.address + a.size), None)

    def allocation_at(self, address: int) -> Allocation:
        if found := self.find(address):
            return found
        raise Refusal(INVALID_VALUE)

    def block_with(self, address: int, size: int) -> Block | None:
        blocks = (a.block for a in list(self._allocations.values()) if a.block)
        return next((b for b in blocks if b.address <= address <= b.address + b.physical.size - max(size, 1)), None)

    def host_address(self, address: int, size: int) -> int:
        """Where the GPU's own copies find these bytes."""
        found = self.find(address)
        if found is None and _FIRST_ADDRESS <= address < 2 * _FIRST_ADDRESS:
            raise Refusal(INVALID_VALUE)
        if found and address + size > found.address + found.size:
            raise Refusal(INVALID_VALUE)
        if found and found.block:
            return self._vram.view + found.block.physical.offset + address - found.block.address
        return address

    def cuMemGetInfo(self) -> tuple[int, int]:
        start, end = self._region()
        others = self._noise.randrange(64) * GPU_BLOCK if self._world.flavor.busy else 0
        used = sum(last - first for first, last in self._vram.held(start, end))
        return end - start - used - others, self._world.flavor.memory

    def cuMemAlloc(self, size: int) -> int:
        """Up to 1 MiB is packed into a shared block, which lives until its last tenant is freed."""
        block = self._shared_block.get(self.current.device) if size <= MIB else None
        if block is None or not block.tenants or block.used + size > GPU_BLOCK:
            block = self._new_block(size, pinnable=True)
            if size <= MIB:
                self._shared_block[self.current.device] = block
        return self._record(block, size, "plain")

    def cuMemAllocAsync(self, size: int, stream: int) -> int:
        return self._record(self._new_block(size, pinnable=False), size, "pool")

    def cuMemAllocManaged(self, size: int, flags: int) -> int:
        return self._on_host(size, "managed")

    def cuMemAllocHost(self, size: int) -> int:
        return self._on_host(size, "host")

    def cuMemFree(self, address: int, *stream: int) -> None:
        if address not in self._allocations or self._allocations[address].kind == "vmm":
            raise Refusal(INVALID_VALUE)
        if block := self._forget(address):
            os.close(block.physical.fd)
            del self._reserved[block.address]

    cuMemFreeAsync = cuMemFreeHost = cuMemFree

    def cuMemGetAllocationGranularity(self, properties: Any, option: Any) -> int:
        return GPU_BLOCK

    def cuMemCreate(self, size: int, properties: Any, flags: int) -> Physical:
        no_channel = not self._world.flavor.fabric or NodeFault.IMEX_NO_CHANNEL in self._faults
        if int(properties.requestedHandleTypes) & _FABRIC and no_channel:
            raise Refusal(NOT_PERMITTED)
        if size % GPU_BLOCK:
            raise Refusal(INVALID_VALUE)
        return self._claim(size, bool(properties.allocFlags.gpuDirectRDMACapable))

    def cuMemRelease(self, handle: Physical) -> None:
        os.close(handle.fd)

    def cuMemAddressReserve(self, size: int, *hints: int) -> int:
        address = _FIRST_ADDRESS
        for start, length in sorted(self._reserved.items()):
            if address + size <= start:
                break
            address = start + length
        self._reserved[address] = size
        return address

    def cuMemAddressFree(self, address: int, size: int) -> None:
        del self._reserved[address]

    def cuMemMap(self, address: int, size: int, offset: int, handle: Physical, flags: int) -> None:
        handle.size = size  # an import does not know its own
        self._record(Block(address, handle), size, "vmm")

    def cuMemSetAccess(self, address: int, size: int, access: list[Any], count: int) -> None:
        self.allocation_at(address)

    def cuMemUnmap(self, address: int, size: int) -> None:
        self._forget(self.allocation_at(address).address)

    def cuMemGetHandleForAddressRange(self, address: int, size: int, kind: Any, flags: int) -> int:
        block = self.block_with(address, size)
        misaligned = (address | size) % self._world.page_size and CudaFault.CUDA_EXPORTS_UNALIGNED not in self._faults
        if not (block and size and self.find(address)) or misaligned or CudaFault.CUDA_EXPORT_FAILS in self._faults:
            raise Refusal(INVALID_VALUE)
        return self._export(block.physical, address - block.address)

    def cuMemExportToShareableHandle(self, handle: Physical, kind: Any, flags: int) -> object:
        if int(kind) != _FABRIC:
            return self._export(handle, 0)
        blob = ctypes.create_string_buffer(struct.pack("QQ", handle.offset, handle.size), FABRIC_HANDLE_SIZE)
        return SimpleNamespace(getPtr=lambda: ctypes.addressof(blob))

    def cuMemImportFromShareableHandle(self, exported: int, kind: Any) -> Physical:
        if int(kind) == _FABRIC:
            offset, size = struct.unpack("QQ", ctypes.string_at(exported, 16))
            imported = Physical(self._vram.open(), offset, size, False)
            self._vram.hold(imported.fd, offset, size)
        else:
            imported = Physical(os.dup(exported), position(exported) - EXPORTS, GPU_BLOCK, False)
        if CudaFault.IMPORT_HOLDS_NOTHING in self._faults:
            self._vram.drop(imported.fd, 0, self._vram.size)
        if CudaFault.IMPORT_IS_A_COPY in self._faults:
            original, imported = imported, self._claim(imported.size, False)
            ctypes.memmove(self._vram.view + imported.offset, self._vram.view + original.offset, imported.size)
            os.close(original.fd)
        return imported

    def _export(self, physical: Physical, within: int) -> int:
        fd = self._vram.open(EXPORTS + physical.offset + within)
        self._vram.hold(fd, physical.offset, physical.size)
        return fd

    def _region(self) -> tuple[int, int]:
        start = self.current.device * self._world.flavor.memory
        return start, start + (4 * MIB if NodeFault.GPU_FULL in self._faults else self._world.flavor.memory)

    def _claim(self, size: int, pinnable: bool) -> Physical:
        if not size:
            raise Refusal(INVALID_VALUE)
        fd = self._vram.open()
        offset = self._vram.claim(fd, size, *self._region())
        if offset is None:
            os.close(fd)
            raise Refusal(OUT_OF_MEMORY)
        return Physical(fd, offset, size, pinnable and NodeFault.NO_RDMA not in self._faults)

    def _new_block(self, size: int, pinnable: bool) -> Block:
        physical = self._claim(round_up(size, GPU_BLOCK), pinnable)
        return Block(self.cuMemAddressReserve(physical.size), physical)

    def _on_host(self, size: int, kind: str) -> int:
        if not size:
            raise Refusal(INVALID_VALUE)
        address = map_memory(size)
        self._allocations[address] = Allocation(address, size, kind, None, next(self._identities))
        return address

    def _record(self, block: Block, size: int, kind: str) -> int:
        address = block.address + block.used
        block.used += round_up(size, 512)
        block.tenants += 1
        self._allocations[address] = Allocation(address, size, kind, block, next(self._identities))
        return address

    def _forget(self, address: int) -> Block | None:
        """Returns the block if this was its last tenant."""
        gone = self._allocations.pop(address)
        if gone.block is None:
            unmap_memory(address, gone.size)
            return None
        gone.block.tenants -= 1
        if not gone.block.tenants or DriverFault.FREE_REVOKES_THE_BLOCK in self._faults:
            self.on_unmap(gone.block)
        return None if gone.block.tenants else gone.block
