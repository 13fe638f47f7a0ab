"""Every finding that we can make. The codes are stable, and docs/findings.md is made from this table."""

from typing import Literal, NamedTuple

from ..document import Finding, Severity
from . import releases


class Code(NamedTuple):
    severity: Severity
    title: str
    remedy: str
    blocks: Literal["cuda", "gdrcopy"] | None = None  # which cases cannot run: all, or those that need GDRCopy


_MAKE_NODE = (
    'sudo rm -f /dev/gdrdrv && sudo mknod -m 666 /dev/gdrdrv c "$(awk \'$2=="gdrdrv"{print $1}\' /proc/devices)" 0'
)
# modprobe fails for a module that upstream's insmod.sh loaded, and that is therefore not installed.
_LOAD = f"(grep -qw gdrdrv /proc/devices || sudo modprobe gdrdrv) && {_MAKE_NODE}"
_RELOAD = f"sudo rmmod gdrdrv && sudo modprobe gdrdrv && {_MAKE_NODE}"
_UPGRADE = (
    f"# Install GDRCopy 2.4.4 or later (https://github.com/NVIDIA/gdrcopy), stop the GPU's jobs, then:\n{_RELOAD}"
)
_REBUILD = (
    f"# Rebuild gdrdrv against the sources of the NVIDIA module that is loaded (NVIDIA_SRC_DIR), then:\n{_RELOAD}"
)
_PASS_DEVICE = (
    "docker run --device=/dev/gdrdrv ...\n"
    "# Or with NVIDIA's container toolkit, and in Kubernetes: set NVIDIA_GDRCOPY=enabled in the container."
)
_WHO = "nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv"
_KERNEL_LOG = "sudo dmesg | grep -iE 'gdrdrv|NVRM' | tail"
_LOGGING = "GDRCOPY_ENABLE_LOGGING=1 GDRCOPY_LOG_LEVEL=1 pytest -p gdrcopy --lf"

CODES: dict[str, Code] = {
    # CUDA
    "cuda-missing": Code(
        "error",
        "the CUDA driver (libcuda.so.1) cannot be loaded",
        "ldconfig -p | grep libcuda  # install the NVIDIA driver; start a container with --gpus all\n"
        "pytest -p gdrcopy --gdr-sim=persistent  # to try the suite with no GPU",
        "cuda",
    ),
    "no-gpu": Code("error", "CUDA sees no GPU", "nvidia-smi -L; printenv CUDA_VISIBLE_DEVICES", "cuda"),
    "gpu-not-found": Code("error", "a GPU that was asked for does not exist", "nvidia-smi -L", "cuda"),
    "cuda-broken": Code("error", "CUDA does not work", f"nvidia-smi; {_KERNEL_LOG}", "cuda"),
    "gpu-busy": Code("inconclusive", "the GPU accepts no further context", f"{_WHO}  # rerun when idle", "cuda"),
    "gpu-full": Code("inconclusive", "the GPU has too little free memory", f"{_WHO}  # rerun when idle", "cuda"),
    "gpu-shared": Code("warning", "other processes are using the GPU", _WHO),
    "exclusive-mode": Code(
        "info",
        "the GPU allows one context, so cases with a peer process do not apply",
        "sudo nvidia-smi --compute-mode=DEFAULT  # only if you want those cases to run",
    ),
    # The install
    "library-missing": Code(
        "error",
        "libgdrapi is not found",
        "# Install libgdrapi (https://github.com/NVIDIA/gdrcopy) and run `sudo ldconfig`, or name its file:\n"
        "pytest -p gdrcopy --gdr-library=/usr/local/lib/libgdrapi.so.2",
        "gdrcopy",
    ),
    "library-invalid": Code(
        "error",
        "the file is not a usable libgdrapi",
        "ldconfig -p | grep libgdrapi  # give one of these to --gdr-library, or reinstall the library",
        "gdrcopy",
    ),
    "module-not-loaded": Code("error", "the gdrdrv module is not loaded", _LOAD, "gdrcopy"),
    "module-not-installed": Code(
        "error",
        "no gdrdrv module is installed for the running kernel",
        "# Install the gdrdrv DKMS package if `dkms status` lacks it, then:\n"
        f'sudo dkms autoinstall -k "$(uname -r)" && {_LOAD}',
        "gdrcopy",
    ),
    "device-node-missing": Code("error", "/dev/gdrdrv does not exist", _MAKE_NODE, "gdrcopy"),
    "device-node-stale": Code("error", "/dev/gdrdrv does not lead to gdrdrv", _LOAD, "gdrcopy"),
    "device-not-passed": Code("error", "the container was not given /dev/gdrdrv", _PASS_DEVICE, "gdrcopy"),
    "device-denied": Code(
        "error",
        "a device cgroup or security policy denies /dev/gdrdrv",
        f"{_PASS_DEVICE}\n# Under systemd: DeviceAllow=/dev/gdrdrv rw",
        "gdrcopy",
    ),
    "device-permissions": Code("error", "this user may not open /dev/gdrdrv", "sudo chmod a+rw /dev/gdrdrv", "gdrcopy"),
    "version-mismatch": Code(
        "error",
        "libgdrapi and gdrdrv refuse each other's version",
        "cat /sys/module/gdrdrv/version; ldconfig -p | grep libgdrapi  # install one release of both",
        "gdrcopy",
    ),
    "open-failed": Code("error", "gdr_open fails", _LOGGING, "gdrcopy"),
    "dmabuf-unavailable": Code(
        "error",
        "the dma-buf backend was asked for and is not available",
        "pytest -p gdrcopy --gdr-backend=gdrdrv  # dma-buf needs libgdrapi 2.6 and a CUDA 13.3 driver",
        "gdrcopy",
    ),
    "dmabuf-untested": Code(
        "info",
        "every backend was asked for, and dma-buf is not available",
        "pytest -p gdrcopy --gdr-backend=dmabuf  # to insist on it; it takes libgdrapi 2.6 and CUDA 13.3",
    ),
    "dmabuf-fallback": Code(
        "warning",
        "gdr_open silently fell back to dma-buf",
        "pytest-gdrcopy doctor --gdr-backend=gdrdrv  # says how to bring gdrdrv back",
    ),
    "version-skew": Code(
        "warning",
        "libgdrapi and gdrdrv are of different releases",
        "cat /sys/module/gdrdrv/version; ldconfig -p | grep libgdrapi  # install one release of both",
    ),
    "flavor-mismatch": Code("warning", "gdrdrv was built for the other flavor of the NVIDIA module", _REBUILD),
    "proprietary-flavor": Code(
        "info",
        "gdrdrv's proprietary flavor is slower on coherent platforms, and fails under Intel's confidential computing",
        _REBUILD.replace("the NVIDIA module that is loaded", "NVIDIA's open kernel module"),
    ),
    "confidential-computing": Code(
        "error",
        "gdrdrv's proprietary flavor does not work under Intel's confidential computing",
        _REBUILD.replace("the NVIDIA module that is loaded", "NVIDIA's open kernel module"),
        "gdrcopy",
    ),
    "unknown-build": Code(
        "info", "gdrdrv cannot be matched to a known release", "modinfo -F srcversion gdrdrv; dkms status"
    ),
    "attribute-unreliable": Code(
        "info", "the library cannot tell that this driver's mappings are persistent", _UPGRADE.replace("2.4.4", "2.5")
    ),
    "consumer-unusable": Code(
        "info",
        "a program that relies on GDRCopy will not use it here",
        "# If it aborts on dma-buf, load gdrdrv. If it needs a newer release, upgrade. If it finds no library,\n"
        "# install libgdrapi's development package for libgdrapi.so, or put its folder on the loader's path:\n"
        "export LD_LIBRARY_PATH=/usr/local/lib:$LD_LIBRARY_PATH",
    ),
    # Known defects
    releases.USE_AFTER_FREE: Code("error", "this gdrdrv can panic the host when a mapped pin is released", _UPGRADE),
    releases.UNROUNDED_PIN: Code("error", "this gdrdrv cannot pin lengths that are no multiple of 64 KiB", _UPGRADE),
    releases.PIN_LEAK: Code("error", "this gdrdrv leaks pins when another process closes the fd last", _UPGRADE),
    releases.SHARED_HANDLE: Code("error", "this gdrdrv gives two small pins in one page the same handle", _UPGRADE),
    releases.HANDLE_LOOKUP: Code(
        "warning",
        "known defect: gdrdrv takes an unknown handle for the connection's oldest pin",
        "# No release fixes it. In your programs, always call gdr_unmap before gdr_unpin_buffer.",
    ),
    releases.DMABUF_CALLS: Code(
        "warning",
        "known defect: on dma-buf, gdr_driver_get_version aborts and the old gdr_get_info fails",
        f"# No release fixes it. For programs that make these calls, use gdrdrv:\n{_LOAD}",
    ),
    # The GPU and its platform
    "no-gpudirect-rdma": Code(
        "error",
        "the GPU does not support GPUDirect RDMA",
        "nvidia-smi -L  # GeForce and WSL2 lack it; leave such a GPU out with --gdr-gpu",
        "gdrcopy",
    ),
    "small-bar1": Code(
        "warning",
        "BAR1 is small, and limits how much can be pinned",
        "nvidia-smi -q -d MEMORY | grep -A3 BAR1  # enable Above 4G Decoding and Resizable BAR in the BIOS",
    ),
    "bar1-full": Code("inconclusive", "BAR1 has too little free space", f"{_WHO}  # rerun when idle", "gdrcopy"),
    "mapping-failed": Code("error", "GPU memory cannot be pinned, mapped and released", _KERNEL_LOG, "gdrcopy"),
    "data-corruption": Code(
        "error",
        "calls succeed, but the mapping does not carry the GPU's data",
        "# Keep jobs off GDRCopy here. Look at the PCIe path (BIOS, ACS, IOMMU), then at gdrdrv's build:\n"
        "sudo lspci -vvv -d 10de: | grep -E 'Region|LnkSta|UESta'",
        "gdrcopy",
    ),
    "pcie-link-narrow": Code(
        "warning",
        "the GPU's PCIe link is narrower than the GPU supports",
        "sudo lspci -vv -d 10de: | grep -E 'LnkCap|LnkSta'  # check the slot and the riser",
    ),
    "probe-failed": Code("error", "examining the node crashed or hung", _KERNEL_LOG, "cuda"),
    # Seen during a run
    "uncorrected-ecc": Code("error", "an uncorrected ECC error appeared during the run", "nvidia-smi -q -d ECC"),
    "hardware-errors": Code(
        "warning",
        "corrected ECC errors, PCIe replays or Xids appeared during the run",
        f"nvidia-smi -q | grep -iE 'replay|ecc'; {_KERNEL_LOG}",
    ),
    "worker-stuck": Code(
        "error",
        "a worker is stuck in the kernel and cannot be killed",
        f"{_KERNEL_LOG}  # drain the node and reboot it",
        "cuda",
    ),
    "teardown-failed": Code(
        "error",
        "a fixture of module or session scope failed as its worker stopped",
        "pytest -p gdrcopy --setup-show -s PATH  # with the paths of your own tests",
    ),
    "host-unreachable": Code(
        "error", "a host did not report", "ssh HOST python3 -m pytest -p gdrcopy --collect-only -q"
    ),
    "nothing-applied": Code(
        "inconclusive", "no case applied on a host", "pytest -p gdrcopy -rs  # there; shows why each was left out"
    ),
    "copy-routine-bug": Code(
        "error",
        "libgdrapi's copy routines give wrong bytes or crash",
        f"{_LOGGING}  # names the routine; try another release of libgdrapi",
    ),
    "scattered-pages": Code("error", "large or overlapping ranges cannot be mapped", _UPGRADE.replace("2.4.4", "2.5")),
    "thread-check": Code("error", "a connection cannot be used from a second thread", _UPGRADE),
    "misuse": Code(
        "info",
        "a test gave GDRCopy memory that it cannot pin or map",
        "# Use memory from cuMemAlloc, or VMM with gpuDirectRDMACapable, from a 64 KiB boundary.",
    ),
    # Benchmarks
    "write-combining-lost": Code(
        "error",
        "writes to a write-combined mapping are as slow as uncached ones",
        "sudo grep -v write-back /sys/kernel/debug/x86/pat_memtype_list  # BAR1 should be write-combining",
    ),
    "unstable-latency": Code(
        "warning",
        "small copies often stall",
        "sudo cpupower frequency-set -g performance  # then measure again, on an idle node",
    ),
    "slow-link": Code(
        "error",
        "a link between two GPUs is much slower than its like",
        "nvidia-smi nvlink --status; nvidia-smi topo -m",
    ),
    "cannot-measure": Code(
        "inconclusive",
        "a measurement that was asked for cannot be made here",
        "pytest -p gdrcopy --gdr-bench  # without that size or mapping type",
    ),
    "nothing-measured": Code(
        "inconclusive",
        "benchmarks were asked for and nothing was measured",
        "pytest -p gdrcopy --gdr-bench -rs  # shows why each was left out",
    ),
    # The fabric
    "no-fabric": Code(
        "info",
        "the node is in no multi-node NVLink fabric, so IMEX does not apply",
        "nvidia-smi -q | grep -A6 Fabric  # only if you expected one",
    ),
    "fabric-not-ready": Code(
        "error",
        "the GPU has not joined its NVLink fabric",
        "nvidia-smi -q | grep -A6 Fabric; systemctl status nvidia-fabricmanager",
    ),
    "fabric-unhealthy": Code("error", "NVML calls the GPU's fabric unhealthy", "nvidia-smi -q | grep -A12 Fabric"),
    "fabric-limited": Code("warning", "the GPU's fabric has limited capacity", "nvidia-smi nvlink --status"),
    "fabric-cliques-differ": Code(
        "warning", "the node's GPUs are in different NVLink cliques", "nvidia-smi -q | grep -E 'CliqueId|ClusterUUID'"
    ),
    "imex-no-channel": Code(
        "error",
        "no IMEX channel can be used",
        "sudo mkdir -p /dev/nvidia-caps-imex-channels && sudo mknod -m 666 /dev/nvidia-caps-imex-channels/channel0 "
        'c "$(awk \'$2=="nvidia-caps-imex-channels"{print $1}\' /proc/devices)" 0',
    ),
    "imex-daemon-not-ready": Code(
        "error", "the IMEX daemon is not ready on this node", "sudo systemctl restart nvidia-imex && nvidia-imex-ctl -q"
    ),
    "imex-status-unreadable": Code(
        "warning", "nvidia-imex-ctl gave no status that can be read", "timeout 10 nvidia-imex-ctl -q"
    ),
    "imex-node-list": Code(
        "warning",
        "the IMEX node list is empty or repeats an address",
        "cat /etc/nvidia-imex/nodes_config.cfg  # one address a line, the same on every node",
    ),
}


class Inconclusive(Exception):
    """Raised in a case that the node's state keeps from a result. The run then cannot pass."""

    def __init__(self, code: str, evidence: str) -> None:
        super().__init__(code, evidence)
        self.code, self.evidence = code, evidence


def finding(node: str, code: str, evidence: str, gpu: int | None = None, case: str | None = None) -> Finding:
    severity, title, remedy, _ = CODES[code]
    return Finding(
        node=node,
        code=code,
        severity=severity,
        title=title,
        evidence=evidence,
        remedy=remedy,
        gpu=gpu,
        case=case,
        waived=None,
    )
