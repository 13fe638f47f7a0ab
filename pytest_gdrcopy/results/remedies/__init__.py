"""Remedies that are chosen from a node's facts. Each can be pasted into a shell, and says where."""

import re
from collections.abc import Callable

from .. import commands
from ..codes.fabric import FabricCode
from ..codes.gpu import GpuCode
from ..codes.install import InstallCode
from ..facts import NodeFacts
from ..findings import Finding
from ..versions import numbers
from . import containers, fabric, gdrdrv, library
from .wording import ON_THE_HOST, mentions_root

_ANY_UPGRADE = re.compile(re.escape(commands.UPGRADE).replace(re.escape("2.4.4"), r"([0-9.]+)"))


def _match_releases(node: NodeFacts) -> str | None:
    if not node.library:
        return None
    if numbers(node.library.version) < numbers(node.driver.version):
        return library.install(node, f"{node.driver.version}")
    return gdrdrv.upgrade(node, node.library.version)


_BY_CODE: dict[str, Callable[[NodeFacts], str | None]] = {
    InstallCode.LIBRARY_MISSING: library.provide,
    InstallCode.LIBRARY_INVALID: library.replace,
    InstallCode.MODULE_NOT_LOADED: gdrdrv.bring_up,
    InstallCode.MODULE_NOT_INSTALLED: gdrdrv.bring_up,
    InstallCode.DEVICE_NODE_MISSING: gdrdrv.bring_up,
    InstallCode.DEVICE_NODE_STALE: gdrdrv.bring_up,
    InstallCode.DEVICE_NOT_PASSED: gdrdrv.bring_up,
    InstallCode.DEVICE_DENIED: gdrdrv.bring_up,
    InstallCode.DEVICE_PERMISSIONS: gdrdrv.bring_up,
    InstallCode.DMABUF_FALLBACK: gdrdrv.bring_up,
    InstallCode.VERSION_MISMATCH: _match_releases,
    InstallCode.VERSION_SKEW: _match_releases,
    InstallCode.PERSISTENT_UNDER_MIG: gdrdrv.use_traditional_mappings,
    GpuCode.CUDA_MISSING: containers.pass_gpus,
    FabricCode.IMEX_NO_CHANNEL: fabric.provide_channel,
    FabricCode.IMEX_DAEMON_NOT_READY: fabric.restart_daemon,
    FabricCode.IMEX_NODE_LIST: fabric.mend_node_list,
}


def remedy_on(node: NodeFacts, finding: Finding) -> str:
    """For a finding that still has its code's general remedy."""
    general = finding.remedy
    if finding.code in _BY_CODE and (fitted := _BY_CODE[finding.code](node)):
        return fitted
    if upgrade := _ANY_UPGRADE.search(general):
        return general.replace(upgrade[0], gdrdrv.upgrade(node, upgrade[1]))
    for shared, fit in (commands.REBUILD, gdrdrv.rebuild), (commands.LOAD, gdrdrv.bring_up):
        if shared in general and (fitted := fit(node)):
            return general.replace(shared, fitted)
    return f"# {ON_THE_HOST}:\n{general}" if node.setup.runtime and mentions_root(general) else general
