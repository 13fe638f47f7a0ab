"""CUDA, the GPU and its platform."""

from pytest_gdrcopy.results.commands import KERNEL_LOG, WHO
from pytest_gdrcopy.results.findings import Code, Spec


class GpuCode(Code):
    CUDA_MISSING = Spec(
        "cuda-missing",
        "error",
        "the CUDA driver (libcuda.so.1) cannot be loaded",
        "ldconfig -p | grep libcuda  # install the NVIDIA driver; start a container with --gpus all\n"
        "pytest -p gdrcopy --gdr-sim=persistent  # to try the suite with no GPU",
        "cuda",
    )
    DRIVER_TOO_OLD = Spec(
        "driver-too-old",
        "inconclusive",
        "the NVIDIA driver is older than 525, the least that pytest-gdrcopy can test",
        "# On the host, install NVIDIA driver 525 or later. Until then, use GDRCopy's own test:\ngdrcopy_sanity",
        "cuda",
    )
    NO_GPU = Spec("no-gpu", "error", "CUDA sees no GPU", "nvidia-smi -L; printenv CUDA_VISIBLE_DEVICES", "cuda")
    GPU_NOT_FOUND = Spec("gpu-not-found", "error", "a GPU that was asked for does not exist", "nvidia-smi -L", "cuda")
    CUDA_BROKEN = Spec("cuda-broken", "error", "CUDA does not work", f"nvidia-smi; {KERNEL_LOG}", "cuda")
    GPU_BUSY = Spec(
        "gpu-busy", "inconclusive", "the GPU accepts no further context", f"{WHO}  # rerun when idle", "cuda"
    )
    GPU_FULL = Spec(
        "gpu-full", "inconclusive", "the GPU has too little free memory", f"{WHO}  # rerun when idle", "cuda"
    )
    GPU_SHARED = Spec("gpu-shared", "warning", "other processes are using the GPU", WHO)
    EXCLUSIVE_MODE = Spec(
        "exclusive-mode",
        "info",
        "the GPU allows one context, so cases with a peer process do not apply",
        "sudo nvidia-smi --compute-mode=DEFAULT  # only if you want those cases to run",
    )
    NO_GPUDIRECT_RDMA = Spec(
        "no-gpudirect-rdma",
        "error",
        "the GPU does not support GPUDirect RDMA",
        "nvidia-smi -L  # GeForce and WSL2 lack it; leave such a GPU out with --gdr-gpu",
        "gdrcopy",
    )
    SMALL_BAR1 = Spec(
        "small-bar1",
        "warning",
        "BAR1 is small, and limits how much can be pinned",
        "nvidia-smi -q -d MEMORY | grep -A3 BAR1  # enable Above 4G Decoding and Resizable BAR in the BIOS",
    )
    BAR1_FULL = Spec(
        "bar1-full", "inconclusive", "BAR1 has too little free space", f"{WHO}  # rerun when idle", "gdrcopy"
    )
    MAPPING_FAILED = Spec(
        "mapping-failed",
        "error",
        "GPU memory cannot be pinned, mapped and released",
        KERNEL_LOG,
        "gdrcopy",
        impact="API",
        consequence="Jobs that use GDRCopy fail, or run without it",
    )
    DATA_CORRUPTION = Spec(
        "data-corruption",
        "error",
        "calls succeed, but the mapping does not carry the GPU's data",
        "# Keep jobs off GDRCopy here. Look at the PCIe path (BIOS, ACS, IOMMU), then at gdrdrv's build:\n"
        "sudo lspci -vvv -d 10de: | grep -E 'Region|LnkSta|UESta'",
        "gdrcopy",
        impact="data",
        consequence="Jobs that use GDRCopy get wrong data, with no error",
    )
    PCIE_LINK_NARROW = Spec(
        "pcie-link-narrow",
        "warning",
        "the GPU's PCIe link is narrower than the GPU supports",
        "sudo lspci -vv -d 10de: | grep -E 'LnkCap|LnkSta'  # check the slot and the riser",
    )
    PROBE_FAILED = Spec("probe-failed", "error", "examining the node crashed or hung", KERNEL_LOG, "cuda")
    UNCORRECTED_ECC = Spec(
        "uncorrected-ecc",
        "error",
        "an uncorrected ECC error appeared during the run",
        "nvidia-smi -q -d ECC  # drain the node, and reset the GPU",
        impact="data",
        consequence="Jobs on this GPU can get wrong data, or be killed",
    )
    HARDWARE_ERRORS = Spec(
        "hardware-errors",
        "warning",
        "corrected ECC errors, PCIe replays or Xids appeared during the run",
        f"nvidia-smi -q | grep -iE 'replay|ecc'; {KERNEL_LOG}",
    )
