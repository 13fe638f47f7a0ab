"""The machine that we run on."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import mmap
import os
import stat
import subprocess
from collections.abc import Iterable, Mapping
from typing import Any

import psutil
import pynvml

from pytest_gdrcopy.cuda import Driver
from pytest_gdrcopy.gdr import Library
from pytest_gdrcopy.host import DEVICE_NODE
from pytest_gdrcopy.native.hostmem import READ_WRITE, libc_address, map_memory, unmap_memory
from pytest_gdrcopy.native.processor import Processor

_PROCMAP_QUERY, _NEXT_SHARED_FILE = 0xC0686611, 0x38


class _Query(ctypes.Structure):
    """struct procmap_query."""

    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("size", "flags", "address", "start", "end")),
        ("of_the_file", ctypes.c_uint64 * 5),
        *((name, ctypes.c_uint32) for name in ("name_size", "build_id_size")),
        *((name, ctypes.c_uint64) for name in ("name", "build_id")),
    )


class RealHost:
    simulated = False
    page_size = mmap.PAGESIZE

    def cuda(self) -> Driver:
        return Driver()

    def library(self, where: str | None) -> Library:
        return Library(where)

    def processor(self) -> Processor:
        return Processor()

    def nvml(self) -> Any:
        return pynvml

    def uname(self) -> os.uname_result:
        return os.uname()

    def addresses(self) -> set[str]:
        return {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}

    def environment(self) -> Mapping[str, str]:
        return os.environ

    def read(self, path: str) -> str:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()

    def read_bytes(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def files_defining(self, symbols: Iterable[str], library: str | None = None) -> dict[str, str]:
        try:
            scope = ctypes.CDLL(library, os.RTLD_NOLOAD)
        except OSError:
            return {}
        dladdr, info, real = ctypes.CDLL(None).dladdr, (ctypes.c_char_p * 4)(), functools.cache(os.path.realpath)
        defined = {name: symbol for name in symbols if (symbol := getattr(scope, name, None))}
        # The first field of a Dl_info is the file's name.
        return {name: real(os.fsdecode(info[0] or b"")) for name, symbol in defined.items() if dladdr(symbol, info)}

    def listdir(self, path: str) -> list[str]:
        return os.listdir(path)

    def device_numbers(self, path: str) -> tuple[int, int] | None:
        status = os.stat(path)
        return (os.major(status.st_rdev), os.minor(status.st_rdev)) if stat.S_ISCHR(status.st_mode) else None

    def try_device(self, path: str) -> None:
        os.close(os.open(path, os.O_RDONLY))

    def kernel_log(self) -> str:
        fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        records = []
        try:
            # A broken pipe means that a record was overwritten while we read; the next read goes on.
            for _ in range(100_000):
                with contextlib.suppress(BrokenPipeError):
                    records.append(os.read(fd, 8192))
                    if not records[-1]:
                        break
        except BlockingIOError:
            pass
        finally:
            os.close(fd)
        return b"".join(records).decode(errors="replace")

    def run(self, command: list[str], timeout: float) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=timeout
        )

    def open_driver(self) -> int:
        return os.open(DEVICE_NODE, os.O_RDWR)

    def close_driver(self, fd: int) -> None:
        os.close(fd)

    def ioctl(self, fd: int, code: int, fields: bytearray) -> None:
        fcntl.ioctl(fd, code, fields)

    def map_driver(self, fd: int, size: int, offset: int, protection: int = READ_WRITE) -> int:
        return map_memory(size, fd, offset, protection=protection)

    def unmap_driver(self, address: int, size: int) -> None:
        unmap_memory(address, size)

    def system_calls(self) -> dict[str, int]:
        return {name: libc_address(name) for name in ("open", "close", "ioctl", "mmap", "munmap")}

    def driver_fds(self) -> set[int]:
        return {fd for fd, target in open_files().items() if target == DEVICE_NODE}

    def holdings(self) -> set[str]:
        held = {f"fd {fd} ({target})" for fd, target in open_files().items() if _is_gdrcopy(target)}
        mappings = _mappings_by_query()
        mappings = _mappings_by_listing() if mappings is None else mappings
        return held | {f"mapping {addresses} ({target})" for addresses, target in mappings}


def open_files() -> dict[int, str]:
    found = {}
    folder = os.open("/proc/self/fd", os.O_RDONLY)  # this runs after every case, and `dir_fd` halves the cost
    try:
        for name in os.listdir(folder):
            try:
                found[int(name)] = os.readlink(name, dir_fd=folder)
            except FileNotFoundError:  # the listing's own fd
                continue
    finally:
        os.close(folder)
    del found[folder]
    return found


def _mappings_by_query() -> list[tuple[str, str]] | None:
    """From Linux 6.11. This runs after every case, and listing all mappings is several times slower."""
    name = ctypes.create_string_buffer(4096)
    query = _Query(ctypes.sizeof(_Query), _NEXT_SHARED_FILE, name=ctypes.addressof(name))
    found: list[tuple[str, str]] = []
    with open("/proc/self/maps", "rb", buffering=0) as maps:
        while True:
            query.address, query.name_size = query.end, len(name)
            try:
                fcntl.ioctl(maps, _PROCMAP_QUERY, query)
            except OSError as error:
                return found if error.errno == errno.ENOENT else None
            if _is_gdrcopy(target := name.value.decode(errors="replace")):
                found.append((f"{query.start:x}-{query.end:x}", target))


def _mappings_by_listing() -> list[tuple[str, str]]:
    with open("/proc/self/maps", "rb", buffering=0) as maps:
        text = os.fsdecode(maps.readall())
    lines = text.splitlines() if DEVICE_NODE in text or "dmabuf" in text else []
    found = (line.split(None, 5) for line in lines)
    return [(addresses, target) for addresses, *_, target in found if _is_gdrcopy(target)]


def _is_gdrcopy(target: str) -> bool:
    return target == DEVICE_NODE or target.startswith(("/dmabuf:", "anon_inode:dmabuf"))
