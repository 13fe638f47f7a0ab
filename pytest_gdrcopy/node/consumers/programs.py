"""The programs that rely on GDRCopy: how to know each one's files, and how its current release uses the library."""

import re
from typing import NamedTuple

from pytest_gdrcopy.gdr.abi import LINKER_NAME, SONAME
from pytest_gdrcopy.results.consumers import InstalledConsumer

DRIVER_VERSION, OLD_INFO, INFO, PIN_V2 = (
    "gdr_driver_get_version",
    "gdr_get_info",
    "gdr_get_info_v2",
    "gdr_pin_buffer_v2",
)
_RENAMED = r"(?:-[0-9a-f]{8}|-[0-9.]+)?"  # by a wheel's repair, or by libtool's -release


class Program(NamedTuple):
    title: str
    file: str  # a pattern for the name of its main library
    version: bytes  # a pattern for its version among that file's strings
    loads: tuple[str, ...]
    calls: tuple[str, ...]  # of those that not every program makes
    mark: bytes = b""  # a string that tells its file from others of that name
    plugins: tuple[str, ...] = ()  # globs, from its folder, for the files that use GDRCopy in its place
    least_version: str = "2.0"  # of both the library and the driver
    dmabuf_from: str | None = None  # the first release that does not ask a dma-buf backend for its driver's version
    switch: str = ""  # without which it leaves GDRCopy alone


CONSUMERS = {
    "ucx": Program(
        "UCX",
        rf"libucp{_RENAMED}\.so",
        rb"(?<![0-9.])(1\.[0-9]+\.[0-9]+)\0",
        (SONAME,),
        (INFO, PIN_V2),
        plugins=("ucx*/libuct_cuda_gdrcopy*.so*", "libuct_cuda_gdrcopy*.so*"),
    ),
    "nccl": Program(
        "NCCL",
        rf"libnccl{_RENAMED}\.so",
        rb"NCCL version ([0-9]+\.[0-9]+\.[0-9]+)",
        (LINKER_NAME,),
        (DRIVER_VERSION, INFO, PIN_V2),
        least_version="2.1",
        dmabuf_from="2.31.2",
        switch="NCCL_GDRCOPY_ENABLE=1",
    ),
    "libfabric": Program(
        "libfabric", rf"libfabric{_RENAMED}\.so", rb"(?<=\0)([12]\.[0-9]+\.[0-9]+[\w.]*)\0", (LINKER_NAME, SONAME), ()
    ),
    "nvshmem": Program(
        "NVSHMEM",
        rf"libnvshmem_host{_RENAMED}\.so",
        rb"NVSHMEM v([0-9]+\.[0-9]+\.[0-9]+)",
        (SONAME,),
        (DRIVER_VERSION, INFO, PIN_V2),
        plugins=("nvshmem_transport_*.so*",),
        dmabuf_from="3.8.0",
    ),
    "aws-ofi-nccl": Program(
        "aws-ofi-nccl",
        r"libnccl-net(?:-ofi|-aws-ofi)?\.so",
        rb"aws-ofi-nccl ([0-9]+\.[0-9]+\.[0-9]+)",
        (LINKER_NAME,),
        (DRIVER_VERSION, PIN_V2),
        mark=b"NET/OFI",
        least_version="2.5",
        switch="GIN",
    ),
    "intel-mpi": Program(
        "Intel MPI",
        r"libmpi\.so",
        rb"(?<=\0)(20[0-9]{2}\.[0-9]+(?:\.[0-9]+)?)\0",
        (LINKER_NAME,),
        (DRIVER_VERSION, INFO),
        mark=b"Intel(R) MPI Library",
    ),
}
_FILES = re.compile("|".join(rf"({program.file}(?:\.[0-9.]+)?)" for program in CONSUMERS.values()))


def program_of(file_name: str) -> str | None:
    """The name of the program whose main library may have this name."""
    match = _FILES.fullmatch(file_name)
    return list(CONSUMERS)[match.lastindex - 1] if match and match.lastindex else None


def current_release(name: str) -> InstalledConsumer:
    """What stands in for a program that is not installed. It has no path."""
    program = CONSUMERS[name]
    return InstalledConsumer(
        name, "", loads=list(program.loads), calls=list(program.calls), knows_dmabuf=program.dmabuf_from is not None
    )


def title_of(copy: InstalledConsumer) -> str:
    return " ".join(filter(None, [CONSUMERS[copy.name].title, copy.version]))
