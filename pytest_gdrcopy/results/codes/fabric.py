"""A node's place in a multi-node NVLink fabric."""

from pytest_gdrcopy.results.commands import MAKE_CHANNEL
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
    FABRIC_UNDER_MIG = Spec(
        "fabric-under-mig",
        "info",
        "MIG keeps the GPU out of its NVLink fabric",
        "sudo nvidia-smi -mig 0  # on the host, with the GPU idle, and only if its jobs need the fabric",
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
        MAKE_CHANNEL,
    )
    IMEX_DAEMON_NOT_READY = Spec(
        "imex-daemon-not-ready",
        "error",
        "the IMEX daemon is not ready on this node",
        "sudo systemctl restart nvidia-imex && nvidia-imex-ctl -q",
    )
    IMEX_DOMAIN_DOWN = Spec(
        "imex-domain-down",
        "error",
        "the IMEX domain is down",
        "sudo systemctl restart nvidia-imex  # on each node that is not READY; then: nvidia-imex-ctl -N",
    )
    IMEX_VERSIONS_DIFFER = Spec(
        "imex-versions-differ",
        "error",
        "the IMEX daemons of the domain are of different versions",
        "# Install one version of the NVIDIA driver and of IMEX on all its nodes, then on each:\n"
        "sudo systemctl restart nvidia-imex",
    )
    IMEX_PEER_NOT_CONNECTED = Spec(
        "imex-peer-not-connected",
        "error",
        "the IMEX daemon is not connected to a peer that is ready",
        "nvidia-imex-ctl -N  # check the firewall between the two, and that they have the same node list",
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
        "the IMEX node list is empty, repeats an address or lacks this node",
        "cat /etc/nvidia-imex/nodes_config.cfg  # one address a line, the same on every node",
    )
