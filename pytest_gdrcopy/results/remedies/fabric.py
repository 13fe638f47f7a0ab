"""Remedies for IMEX, which under Kubernetes belongs to NVIDIA's DRA driver."""

import shlex

from ..commands import MAKE_CHANNEL
from ..facts import IMEX_CHANNELS, IMEX_NODE_LIST, NodeFacts
from .wording import LASTS, ON_THE_HOST


def provide_channel(node: NodeFacts) -> str:
    if _under_dra(node):
        return (
            "# In the pod's spec, if its job needs the fabric: claim the channel of a ComputeDomain, by the name of\n"
            "# its resourceClaimTemplate. Then make the pod again. To list them:\n"
            "kubectl get computedomains,resourceclaimtemplates"
        )
    lines = [
        f"# {_where(node)}, if jobs need the fabric. The first command acts now, and the second from the next boot.",
        MAKE_CHANNEL,
        "echo 'options nvidia NVreg_CreateImexChannel0=1' | sudo tee /etc/modprobe.d/nvidia-imex-channel.conf",
    ]
    if node.setup.runtime:
        lines.append(f"# Then start the container again, with the device {IMEX_CHANNELS}/channel0 passed to it.")
    return "\n".join(lines)


def restart_daemon(node: NodeFacts) -> str:
    if _under_dra(node):
        return (
            "# With kubectl. The daemon runs in a pod of the ComputeDomain; leave the host's service masked.\n"
            "kubectl describe computedomains"
        )
    unlisted = node.imex and node.imex.listed is False
    first = "# It cannot start until the node list has this node.\n" if unlisted else ""
    return f"{first}# {_where(node)}. {LASTS}.\nsudo systemctl enable nvidia-imex && sudo systemctl restart nvidia-imex"


def mend_node_list(node: NodeFacts) -> str:
    path = node.imex.node_list_path if node.imex else IMEX_NODE_LIST
    return (
        f"# On every node of the domain. {LASTS}. List each node's address once, the same everywhere:\n"
        f"sudoedit {shlex.quote(path)} && sudo systemctl restart nvidia-imex"
    )


def _under_dra(node: NodeFacts) -> bool:
    return node.setup.runtime == "kubernetes" or bool(node.imex and node.imex.masked)


def _where(node: NodeFacts) -> str:
    return ON_THE_HOST if node.setup.runtime else "On this node"
