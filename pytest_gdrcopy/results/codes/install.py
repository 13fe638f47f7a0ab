"""libgdrapi, gdrdrv and its device node."""

from pytest_gdrcopy.results.commands import (
    LOAD,
    LOGGING,
    MAKE_NODE,
    PASS_DEVICE,
    REBUILD,
    RELOAD,
    UPGRADE,
    USE_OPEN_MODULE,
)
from pytest_gdrcopy.results.findings import Code, Spec


class InstallCode(Code):
    LIBRARY_MISSING = Spec(
        "library-missing",
        "error",
        "libgdrapi is not found",
        "# Install libgdrapi (https://github.com/NVIDIA/gdrcopy) and run `sudo ldconfig`, or name its file:\n"
        "pytest -p gdrcopy --gdr-library=/usr/local/lib/libgdrapi.so.2",
        "gdrcopy",
    )
    LIBRARY_INVALID = Spec(
        "library-invalid",
        "error",
        "the file is not a usable libgdrapi",
        "ldconfig -p | grep libgdrapi  # give one of these to --gdr-library, or reinstall the library",
        "gdrcopy",
    )
    MODULE_NOT_LOADED = Spec("module-not-loaded", "error", "the gdrdrv module is not loaded", LOAD, "gdrcopy")
    MODULE_NOT_INSTALLED = Spec(
        "module-not-installed",
        "error",
        "no gdrdrv module is installed for the running kernel",
        "# Install the gdrdrv DKMS package if `dkms status` lacks it, then:\n"
        f'sudo dkms autoinstall -k "$(uname -r)" && {LOAD}',
        "gdrcopy",
    )
    DEVICE_NODE_MISSING = Spec("device-node-missing", "error", "/dev/gdrdrv does not exist", MAKE_NODE, "gdrcopy")
    DEVICE_NODE_STALE = Spec("device-node-stale", "error", "/dev/gdrdrv does not lead to gdrdrv", LOAD, "gdrcopy")
    DEVICE_NOT_PASSED = Spec(
        "device-not-passed", "error", "the container was not given /dev/gdrdrv", PASS_DEVICE, "gdrcopy"
    )
    DEVICE_DENIED = Spec(
        "device-denied",
        "error",
        "a device cgroup or security policy denies /dev/gdrdrv",
        f"{PASS_DEVICE}\n# Under systemd: DeviceAllow=/dev/gdrdrv rw",
        "gdrcopy",
    )
    DEVICE_PERMISSIONS = Spec(
        "device-permissions", "error", "this user may not open /dev/gdrdrv", "sudo chmod a+rw /dev/gdrdrv", "gdrcopy"
    )
    VERSION_MISMATCH = Spec(
        "version-mismatch",
        "error",
        "libgdrapi and gdrdrv refuse each other's version",
        "cat /sys/module/gdrdrv/version; ldconfig -p | grep libgdrapi  # install one release of both",
        "gdrcopy",
    )
    OPEN_FAILED = Spec("open-failed", "error", "gdr_open fails", LOGGING, "gdrcopy")
    DMABUF_UNAVAILABLE = Spec(
        "dmabuf-unavailable",
        "error",
        "the dma-buf backend was asked for and is not available",
        "pytest -p gdrcopy --gdr-backend=gdrdrv  # dma-buf needs libgdrapi 2.6 and a CUDA 13.3 driver",
        "gdrcopy",
    )
    DMABUF_UNTESTED = Spec(
        "dmabuf-untested",
        "info",
        "every backend was asked for, and dma-buf is not available",
        "pytest -p gdrcopy --gdr-backend=dmabuf  # to insist on it; it takes libgdrapi 2.6 and CUDA 13.3",
    )
    DMABUF_FALLBACK = Spec(
        "dmabuf-fallback",
        "warning",
        "gdr_open silently fell back to dma-buf",
        "pytest-gdrcopy doctor --gdr-backend=gdrdrv  # says how to bring gdrdrv back",
    )
    VERSION_SKEW = Spec(
        "version-skew",
        "warning",
        "libgdrapi and gdrdrv are of different releases",
        "cat /sys/module/gdrdrv/version; ldconfig -p | grep libgdrapi  # install one release of both",
    )
    FLAVOR_MISMATCH = Spec(
        "flavor-mismatch", "warning", "gdrdrv was built for the other flavor of the NVIDIA module", REBUILD
    )
    PROPRIETARY_FLAVOR = Spec(
        "proprietary-flavor",
        "info",
        "gdrdrv's proprietary flavor can be slower on a coherent platform",
        USE_OPEN_MODULE,
    )
    CONFIDENTIAL_COMPUTING = Spec(
        "confidential-computing",
        "error",
        "gdrdrv's proprietary flavor does not work under Intel's confidential computing",
        USE_OPEN_MODULE,
        "gdrcopy",
    )
    UNSUPPORTED_PLATFORM = Spec(
        "unsupported-platform",
        "error",
        "GDRCopy cannot work on this platform",
        "# No install helps: it needs a discrete data-centre or RTX GPU under native Linux. Run jobs without it.",
        "gdrcopy",
    )
    PERSISTENT_UNDER_MIG = Spec(
        "persistent-pins-under-mig",
        "error",
        "NVIDIA drivers before 555 refuse persistent pins under MIG",
        "# Upgrade to NVIDIA driver 555 or later, or else use traditional mappings:\n"
        f"echo 'options gdrdrv use_persistent_mapping=0' | sudo tee /etc/modprobe.d/gdrdrv-mig.conf\n{RELOAD}",
        "gdrcopy",
    )
    LOW_MAP_COUNT = Spec(
        "low-map-count",
        "warning",
        "vm.max_map_count is low, and gdr_map fails with ENOMEM in a process that reaches it",
        "# It lasts a reboot, unless a later file in /etc/sysctl.d lowers it again.\n"
        "echo vm.max_map_count=65530 | sudo tee /etc/sysctl.d/99-gdrcopy.conf && sudo sysctl -w vm.max_map_count=65530",
    )
    UNKNOWN_BUILD = Spec(
        "unknown-build",
        "info",
        "gdrdrv cannot be matched to a known release",
        "modinfo -F srcversion gdrdrv; dkms status",
    )
    ATTRIBUTE_UNRELIABLE = Spec(
        "attribute-unreliable",
        "info",
        "the library cannot tell that this driver's mappings are persistent",
        UPGRADE.replace("2.4.4", "2.5"),
    )
