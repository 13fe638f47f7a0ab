"""Commands that several remedies share. They suit any node; `remedies` fits them to the one that was tested."""

ISSUES = "https://github.com/NVIDIA/gdrcopy/issues"
MAKE_NODE = (
    'sudo rm -f /dev/gdrdrv && sudo mknod -m 666 /dev/gdrdrv c "$(awk \'$2=="gdrdrv"{print $1}\' /proc/devices)" 0'
)
# modprobe fails for a module that upstream's insmod.sh loaded, and that is therefore not installed.
LOAD = f"(grep -qw gdrdrv /proc/devices || sudo modprobe gdrdrv) && {MAKE_NODE}"
# The dry run keeps such a module from being unloaded with none to take its place.
RELOAD = f"sudo modprobe -n gdrdrv && sudo rmmod gdrdrv && sudo modprobe gdrdrv &&\n  {MAKE_NODE}"
UPGRADE = f"# Install GDRCopy 2.4.4 or later (https://github.com/NVIDIA/gdrcopy), stop the GPU's jobs, then:\n{RELOAD}"
REBUILD = f"# Rebuild gdrdrv against the sources of the NVIDIA module that is loaded (NVIDIA_SRC_DIR), then:\n{RELOAD}"
USE_OPEN_MODULE = "# If the node has NVIDIA's proprietary kernel module, change to the open one first.\n" + REBUILD
PASS_DEVICE = (
    "docker run --device=/dev/gdrdrv ...\n"
    "# Or with NVIDIA's container toolkit, and in Kubernetes: set NVIDIA_GDRCOPY=enabled in the container."
)
MAKE_CHANNEL = (
    "sudo mkdir -p /dev/nvidia-caps-imex-channels && sudo rm -f /dev/nvidia-caps-imex-channels/channel0 &&\n"
    "  sudo mknod -m 666 /dev/nvidia-caps-imex-channels/channel0 "
    'c "$(awk \'$2=="nvidia-caps-imex-channels"{print $1}\' /proc/devices)" 0'
)
WHO = "nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv"
KERNEL_LOG = "sudo dmesg | grep -iE 'gdrdrv|NVRM' | tail"
LOGGING = "GDRCOPY_ENABLE_LOGGING=1 GDRCOPY_LOG_LEVEL=1 pytest -p gdrcopy --lf"
