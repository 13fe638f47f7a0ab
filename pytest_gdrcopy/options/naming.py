"""What this node is called in reports."""

import os
import socket


def own_node_name(chosen: str | None) -> str:
    """Slurm's and Kubernetes's names for a node need not be its host name."""
    return chosen or os.environ.get("SLURMD_NODENAME") or socket.gethostname()
