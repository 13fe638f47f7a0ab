"""A node's place in a multi-node NVLink fabric."""

from pytest_gdrcopy.results.findings import Code, Spec


class FabricCode(Code):
    NO_FABRIC = Spec(
        "no-fabric",
        "info",
        "the node is in no multi-node NVLink fabric, so IMEX does not apply",
        "nvidia-smi -q | grep -A6 Fabric  # only if you expected one",
    )
    FABRIC_NOT_READY = Spec(
        "fabric-not-ready",
        "error",
        "the GPU has not joined its NVLink fabric",
        "nvidia-smi -q | grep -A6 Fabric; systemctl status nvidia-fabricmanager",
    )
    FABRIC_UNHEALTHY = Spec(
        "fabric-unhealthy", "error", "NVML calls the GPU's fabric unhealthy", "nvidia-smi -q | grep -A12 Fabric"
    )
    FABRIC_LIMITED = Spec(
        "fabric-limited", "warning", "the GPU's fabric has limited capacity", "nvidia-smi nvlink --status"
    )
    FABRIC_CLIQUES_DIFFER = Spec(
        "fabric-cliques-differ",
        "warning",
        "the node's GPUs are in different NVLink cliques",
        "nvidia-smi -q | grep -E 'CliqueId|ClusterUUID'",
    )
    IMEX_NO_CHANNEL = Spec(
        "imex-no-channel",
        "error",
        "no IMEX channel can be used",
        "sudo mkdir -p /dev/nvidia-caps-imex-channels && sudo mknod -m 666 /dev/nvidia-caps-imex-channels/channel0 "
        'c "$(awk \'$2=="nvidia-caps-imex-channels"{print $1}\' /proc/devices)" 0',
    )
    IMEX_DAEMON_NOT_READY = Spec(
        "imex-daemon-not-ready",
        "error",
        "the IMEX daemon is not ready on this node",
        "sudo systemctl restart nvidia-imex && nvidia-imex-ctl -q",
    )
    IMEX_STATUS_UNREADABLE = Spec(
        "imex-status-unreadable",
        "warning",
        "nvidia-imex-ctl gave no status that can be read",
        "timeout 10 nvidia-imex-ctl -q",
    )
    IMEX_NODE_LIST = Spec(
        "imex-node-list",
        "warning",
        "the IMEX node list is empty or repeats an address",
        "cat /etc/nvidia-imex/nodes_config.cfg  # one address a line, the same on every node",
    )
