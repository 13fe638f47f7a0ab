"""Remedies that change how a container is started, or what the GPU Operator does."""

import json

from ..facts import NodeFacts, Runtime

_WHERE_IT_STARTS = "# Where the container is started. Every start needs it."
_WITH_KUBECTL = "# With kubectl, from anywhere. It lasts a reboot"
_DEVICE: dict[Runtime | None, str] = {
    "docker": "docker run --device=/dev/gdrdrv ...",
    "podman": "podman run --device=/dev/gdrdrv ...",
    "apptainer": "apptainer exec --nv --bind /dev/gdrdrv ...",
    "enroot": "srun --container-mounts=/dev/gdrdrv:/dev/gdrdrv ...  # or: enroot start --mount /dev/gdrdrv ...",
}
_GPUS: dict[Runtime | None, str] = {
    "docker": "docker run --gpus all ...",
    "podman": "podman run --device nvidia.com/gpu=all ...",
    "apptainer": "apptainer exec --nv ...",
    "enroot": "export NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility",
    "kubernetes": "# Ask for a GPU in the container's resources: limits: {nvidia.com/gpu: 1}",
}


def pass_device(node: NodeFacts) -> str:
    if node.setup.runtime != "kubernetes":
        command = _DEVICE.get(node.setup.runtime, "# Give it the character device /dev/gdrdrv, to read and write.")
        return f"{_WHERE_IT_STARTS}\n{command}\n# If the host has no /dev/gdrdrv either, run the doctor there."
    lines = [
        f"{_WITH_KUBECTL} if gdrdrv is loaded before the device plugin starts.",
        "# The GPU Operator's device plugin passes /dev/gdrdrv only if gdrdrv was loaded by then. Restart it:",
        "kubectl -n gpu-operator rollout restart daemonset/nvidia-device-plugin-daemonset",
        "# Then make the pod again.",
    ]
    if node.environment.get("NVIDIA_GDRCOPY") != "enabled":
        lines.append("# Without CDI, which the Operator uses by default, set NVIDIA_GDRCOPY=enabled in the container.")
    return "\n".join(lines)


def allow_device(node: NodeFacts) -> str:
    """The device node is there, and a cgroup denies it. Apptainer and enroot have the job's cgroup."""
    if node.setup.runtime in ("docker", "podman", "kubernetes"):
        return f"# Mounting /dev/gdrdrv as a volume does not grant access to it.\n{pass_device(node)}"
    return (
        "# On the host, for the job's cgroup. It lasts a reboot.\n"
        "# Under systemd, add DeviceAllow=/dev/gdrdrv rw to the unit. Under Slurm, keep /dev/gdrdrv out of gres.conf,\n"
        "# or ask for the resource that has it. Otherwise, look for a denial by SELinux or AppArmor:\n"
        "sudo journalctl -b --grep gdrdrv"
    )


def pass_gpus(node: NodeFacts) -> str | None:
    """Only where the host has the driver, so that libcuda is all that is missing."""
    if not node.nvidia_driver:
        return None
    if command := _GPUS.get(node.setup.runtime):
        return f"{_WHERE_IT_STARTS}\n{command}"
    return (
        f"# On this node. It lasts a reboot. Install libcuda.so.1 of NVIDIA driver {node.nvidia_driver}, and keep the\n"
        "# CUDA toolkit's stubs folder out of LD_LIBRARY_PATH. Then:\nsudo ldconfig"
    )


def with_operator(node: NodeFacts, values: dict[str, object], otherwise: str) -> str:
    """The Operator owns the module where it runs, which a pod cannot see."""
    if not (node.setup.gpu_operator or node.setup.runtime == "kubernetes"):
        return otherwise
    chart = " and ".join(f"gdrcopy.{name}" for name in values)
    patch = (
        f"{_WITH_KUBECTL}, and restarts the nodes' GPU drivers. Set {chart} in the chart's values too.\n"
        f"kubectl patch clusterpolicy cluster-policy --type=merge -p '{json.dumps({'spec': {'gdrcopy': values}})}'"
    )
    if node.setup.gpu_operator:
        return f"{patch}\n# Then make the node's GPU pods again."
    return f"# If the GPU Operator installs the driver:\n{patch}\n# Then make the pod again. Otherwise:\n{otherwise}"


def restart_operators_driver() -> str:
    return (
        f"{_WITH_KUBECTL}. The GPU Operator builds gdrdrv as its driver pod starts: drain the node, then\n"
        "kubectl -n gpu-operator delete pod -l app=nvidia-driver-daemonset --field-selector spec.nodeName=NODE"
    )
