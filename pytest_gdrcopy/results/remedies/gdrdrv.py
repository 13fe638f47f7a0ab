"""Remedies for gdrdrv and its device node."""

from ..commands import LOAD, MAKE_NODE, RELOAD
from ..facts import DeviceState, LoadError, NodeFacts
from . import containers
from .wording import DOES_NOT_LAST, LASTS, RELEASES, install_package, on_the_node

_OPEN_TO_ALL = "sudo chmod a+rw /dev/gdrdrv"
_HEADERS = '"linux-headers-$(uname -r)"', '"kernel-devel-$(uname -r)"'


def bring_up(node: NodeFacts) -> str | None:
    """Whatever keeps /dev/gdrdrv from opening; None if it opens."""
    driver = node.driver
    if driver.device == "EPERM":
        return containers.allow_device(node)
    if driver.device == "EACCES":
        return on_the_node(node, f"{DOES_NOT_LAST}: change whatever makes the device node too", _OPEN_TO_ALL)
    if driver.loaded is False or driver.device in ("ENXIO", "ENODEV"):
        return containers.with_operator(node, {"enabled": True}, _load(node))
    if driver.device == DeviceState.MISSING and node.setup.runtime and not driver.shares_host_dev:
        return containers.pass_device(node)
    if driver.device in (DeviceState.MISSING, DeviceState.STALE, DeviceState.NOT_A_DEVICE):
        return _at_every_boot(node, MAKE_NODE if driver.loaded else LOAD)
    return None


def upgrade(node: NodeFacts, least: str) -> str:
    own = on_the_node(node, LASTS, *_install(node, f"GDRCopy {least} or later"), *_start(node))
    return containers.with_operator(node, {"version": f"v{least}"}, own)


def rebuild(node: NodeFacts) -> str:
    """Against the NVIDIA module and the kernel that are running."""
    version, sources = node.driver.dkms_version, f"the sources of NVIDIA driver {node.nvidia_driver or 'in use'}"
    if version:
        lines = [
            f"# Rebuild gdrdrv. /usr/src must hold {sources}, and no other driver's.",
            f'sudo dkms remove gdrdrv/{version} -k "$(uname -r)"; sudo dkms install gdrdrv/{version} -k "$(uname -r)"',
        ]
    else:
        lines = [f"# Rebuild gdrdrv, with NVIDIA_SRC_DIR at {sources}, and install it where modprobe finds it."]
    own = on_the_node(node, LASTS, *lines, *_start(node))
    return containers.restart_operators_driver() if node.setup.gpu_operator else own


def use_traditional_mappings(node: NodeFacts) -> str:
    option = "echo 'options gdrdrv use_persistent_mapping=0' | sudo tee /etc/modprobe.d/gdrdrv-mig.conf"
    lines = ["# Upgrade to NVIDIA driver 555 or later, or else use traditional mappings:", option]
    if node.driver.on_disk is False:
        lines += _install(node, "GDRCopy")
    return on_the_node(node, LASTS, *lines, *_start(node))


def _load(node: NodeFacts) -> str:
    driver = node.driver
    if node.setup.runtime and not driver.load_error and driver.on_disk is None:
        hint = "# If modprobe finds no gdrdrv, install the package gdrdrv-dkms (deb) or gdrcopy-kmod (rpm)."
        return _at_every_boot(node, hint, LOAD)
    if driver.on_disk is False:
        return on_the_node(node, LASTS, *_build_for_this_kernel(node), *_start(node))
    if driver.load_error is LoadError.SIGNATURE:
        return on_the_node(
            node,
            LASTS,
            "# This kernel loads only signed modules. Enrol DKMS's key, and confirm it on the console at the reboot:",
            "sudo mokutil --import /var/lib/dkms/mok.pub  # on Ubuntu: /var/lib/shim-signed/mok/MOK.der",
            "# Without DKMS, sign gdrdrv.ko with the key that signs the NVIDIA module.",
        )
    if driver.load_error is LoadError.UNKNOWN_SYMBOL and not node.nvidia_module:
        return _at_every_boot(node, "sudo modprobe nvidia", LOAD)
    return rebuild(node) if driver.load_error else _at_every_boot(node, LOAD)


def _build_for_this_kernel(node: NodeFacts) -> list[str]:
    driver, build = node.driver, 'sudo dkms autoinstall -k "$(uname -r)"'
    headers = []
    if node.setup.kernel_headers is False:
        headers = [_from_packages(node, *_HEADERS) or "# Install the headers of the running kernel."]
    if not driver.dkms_version:
        return [*headers, *_install(node, "GDRCopy")]
    if headers or not driver.dkms_error:
        return [*headers, build]
    if "nv-p2p.h" in driver.dkms_error:
        return [f"# Put the sources of NVIDIA driver {node.nvidia_driver or 'in use'} in /usr/src, then:", build]
    return _install(node, f"a GDRCopy newer than {driver.dkms_version}, which does not build on this kernel")


def _install(node: NodeFacts, release: str) -> list[str]:
    by_hand = "# The module that is loaded is not installed, as after insmod.sh, so modprobe cannot bring it back."
    command = _from_packages(node, "./gdrdrv-dkms_*.deb", "./gdrcopy-kmod-*.rpm")
    return [
        *([by_hand] if node.driver.loaded and node.driver.on_disk is False else []),
        f"# Get {release} ({RELEASES}), and install its package of the module"
        + (":" if command else ": gdrdrv-dkms (deb) or gdrcopy-kmod (rpm)."),
        *filter(None, [command]),
    ]


def _from_packages(node: NodeFacts, deb: str, rpm: str) -> str | None:
    """A container's package manager says nothing of the host's."""
    command = install_package(node, deb, rpm)
    return f"sudo {command}" if command and not node.setup.runtime else None


def _start(node: NodeFacts) -> list[str]:
    return ["# Stop the GPU's jobs, then:", RELOAD] if node.driver.loaded else [LOAD]


def _at_every_boot(node: NodeFacts, *lines: str) -> str:
    if service := not node.setup.runtime and node.setup.service:
        return on_the_node(node, LASTS, *lines, f"sudo systemctl enable {service}")
    return on_the_node(node, f"{DOES_NOT_LAST}, unless the service of GDRCopy's packages is enabled", *lines)
