"""Findings about libgdrapi and gdrdrv. Above all, it tells apart the causes of a NULL from gdr_open."""

import os
from collections.abc import Iterator

from ..gdr.abi import FORCE_DMABUF
from ..settings import Settings
from ..units import version_key
from .facts import NodeFacts
from .releases import DMABUF_CALLS, HANDLE_LOOKUP, defects_of, release_name


def why_gdrcopy_is_unusable(node: NodeFacts, settings: Settings) -> Iterator[tuple[str, str]]:
    problems = {problem.step: problem for problem in reversed(node.problems)}
    if problem := problems.get("library"):
        absent = "No such file" in problem.message and "libgdrapi" in problem.message.partition(":")[0]
        absent = absent or bool(settings.library and not os.path.exists(settings.library))
        yield "library-missing" if absent else "library-invalid", problem.message
        if cause := _why_gdrdrv_is_unusable(node):
            yield cause
    elif (problem := problems.get("open")) and (not node.flavors or node.driver.device == "stale"):
        if problem.backend == "dmabuf" or _dmabuf_is_forced(node, settings):
            versions = f"libgdrapi is {node.library and node.library.version}, and CUDA is {node.cuda_version}"
            yield "dmabuf-unavailable", f"{versions}: {problem.message}"
        else:
            yield _why_gdrdrv_is_unusable(node) or _why_the_library_refuses(node, problem.message)
    elif problem := problems.get("close"):
        yield "mapping-failed", problem.message
    elif node.driver.built_for == "proprietary" and node.confidential_computing and _uses(node, "gdrdrv"):
        yield ("confidential-computing", "gdrdrv is built for the proprietary module, and the CPU has tdx_guest")


def describe_install(node: NodeFacts, settings: Settings) -> Iterator[tuple[str, str]]:
    driver = node.driver
    asked_for_dmabuf = settings.backend == "dmabuf" or _dmabuf_is_forced(node, settings)
    if _uses(node, "dmabuf") and not _uses(node, "gdrdrv") and not asked_for_dmabuf:
        code, evidence = _why_gdrdrv_is_unusable(node) or _why_the_library_refuses(node, "gdr_open passed it over")
        yield "dmabuf-fallback", f"gdrdrv is not in use ({code}): {evidence}"
    if settings.backend == "all" and _uses(node, "gdrdrv") and not _uses(node, "dmabuf"):
        yield "dmabuf-untested", "; ".join(p.message for p in node.problems if p.backend == "dmabuf")
    if any(DMABUF_CALLS in flavor.defects for flavor in node.flavors):
        yield DMABUF_CALLS, "gdr_driver_get_version killed the forked process that called it"
    if not driver.version:
        return
    release = f"gdrdrv is {release_name(driver)}, with srcversion {driver.srcversion or 'unreadable'}"
    for code in defects_of(driver):
        assumed = driver.release is None and driver.version == "2.4" and code != HANDLE_LOOKUP
        yield code, release + ("; only 2.4.4 is free of this, so it is assumed" if assumed else "")
    if driver.release is None:
        yield "unknown-build", release
    if node.library and _uses(node, "gdrdrv") and node.library.version != driver.version:
        yield "version-skew", f"{node.library.path} is {node.library.version}, and gdrdrv is {driver.version}"
    if driver.built_for and node.nvidia_module and driver.built_for != node.nvidia_module:
        yield (
            "flavor-mismatch",
            f"it is built for the {driver.built_for} module, and the {node.nvidia_module} one is loaded",
        )
    elif driver.built_for == "proprietary":
        yield ("proprietary-flavor", "/proc/driver/gdrdrv/params says that it is built for the proprietary module")
    for flavor in node.flavors:
        unaware = flavor.claims_persistent is False and version_key(driver.version) < (2, 5)
        if unaware and flavor.mapping_mode == "persistent":
            yield "attribute-unreliable", "the attribute is 0, and a pin outlived the free of its memory"


def _uses(node: NodeFacts, backend: str) -> bool:
    return any(flavor.backend == backend for flavor in node.flavors)


def _dmabuf_is_forced(node: NodeFacts, settings: Settings) -> bool:
    knows_dmabuf = node.library is not None and version_key(node.library.version) >= (2, 6)
    return settings.backend == "auto" and knows_dmabuf and os.environ.get(FORCE_DMABUF) == "1"


def _why_gdrdrv_is_unusable(node: NodeFacts) -> tuple[str, str] | None:
    driver = node.driver
    if driver.device == "stale":
        own = "is not loaded" if driver.major is None else f"has major {driver.major} and minor 0"
        owner = driver.device_owner or "no driver"
        return ("device-node-stale", f"the node has major {driver.device_major}, which is {owner}'s; gdrdrv {own}")
    if driver.loaded is False:
        if driver.on_disk is False:
            return "module-not-installed", f"gdrdrv is not loaded, and /lib/modules/{node.kernel} has none"
        disk = "one is installed for this kernel" if driver.on_disk else "the installed modules cannot be read"
        return "module-not-loaded", f"the kernel does not list gdrdrv; {disk}"
    module = "gdrdrv is loaded" if driver.loaded else "whether gdrdrv is loaded cannot be read"
    match driver.device:
        case "missing" if node.container and not driver.shares_host_dev:
            return ("device-not-passed", f"{module}, /dev/gdrdrv is absent, and {node.container} shows a container")
        case "missing":
            return "device-node-missing", f"{module}; it does not create its own node"
        case "not-a-device":
            return "device-node-stale", "/dev/gdrdrv is not a character device"
        case "EACCES":
            return "device-permissions", f"opening it as user {os.geteuid()} gives EACCES"
        case "EPERM":
            return "device-denied", "opening it gives EPERM"
        case "ENXIO" | "ENODEV" if not driver.loaded:
            return "module-not-loaded", f"opening /dev/gdrdrv gives {driver.device}"
        case "ok" | None:
            return None
    return "open-failed", f"opening /dev/gdrdrv gives {driver.device}"


def _why_the_library_refuses(node: NodeFacts, message: str) -> tuple[str, str]:
    library, version = node.library, node.driver.version
    if library and library.version != version and "the probe" not in message:
        return (
            "version-mismatch",
            f"the node opens; {library.path} is {library.version}, and gdrdrv is {version or 'too old to say'}",
        )
    return "open-failed", f"the node opens, but {message}"
