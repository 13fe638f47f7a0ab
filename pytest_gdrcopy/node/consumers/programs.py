"""How the programs that rely on GDRCopy load it, and what would stop them before their first pin."""

from typing import NamedTuple

from pytest_gdrcopy.gdr.abi import LINKER_NAME, SONAME
from pytest_gdrcopy.results.codes.defects import DefectCode
from pytest_gdrcopy.results.facts import Flavor, LibraryFacts, NodeFacts
from pytest_gdrcopy.results.versions import at_least


class Consumer(NamedTuple):
    title: str
    loads: tuple[str, ...]
    asks_driver_version: bool
    least_version: str = "2.0"  # of both the library and the driver


# UCX and NVSHMEM also compare the library with the headers that they were built on, which no node can tell.
CONSUMERS = {
    "ucx": Consumer("UCX", (SONAME,), False),
    "nccl": Consumer("NCCL", (LINKER_NAME,), True, "2.1"),
    "libfabric": Consumer("libfabric", (LINKER_NAME, SONAME), False),
    "nvshmem": Consumer("NVSHMEM", (SONAME,), True),
    "aws-ofi-nccl": Consumer("aws-ofi-nccl's GIN", (LINKER_NAME,), True, "2.5"),
}


def library_of(name: str, node: NodeFacts) -> LibraryFacts | None:
    return next(filter(None, map(node.loader.get, CONSUMERS[name].loads)), None)


def obstacles(node: NodeFacts, flavor: Flavor) -> dict[str, str]:
    """Why each consumer that cannot use this node cannot, by its name."""
    found = {name: _obstacle(name, node, flavor) for name in CONSUMERS}
    return {name: f"{CONSUMERS[name].title} {reason}" for name, reason in found.items() if reason}


def _obstacle(name: str, node: NodeFacts, flavor: Flavor) -> str | None:
    consumer, library = CONSUMERS[name], library_of(name, node)
    if library is None:
        return f"will not find {' or '.join(consumer.loads)} here"
    if flavor.backend == "dmabuf" and not at_least(library.version, "2.6"):
        return f"loads {library.path}, which is {library.version} and has no dma-buf backend"
    if consumer.asks_driver_version and DefectCode.DMABUF_CALLS in flavor.defects:
        return "will abort in gdr_driver_get_version on the dma-buf backend"
    for part, version in ("libgdrapi", library.version), ("gdrdrv", flavor.driver_version):
        if version and not at_least(version, consumer.least_version):
            return f"needs {part} {consumer.least_version}, and finds {version}"
    return None
