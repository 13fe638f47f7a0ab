"""What every remedy says besides its commands: where to run them, and whether they last."""

from ..facts import NodeFacts

ON_THE_HOST = "On the host, not in this container"
LASTS, DOES_NOT_LAST = "It lasts a reboot", "It does not last a reboot"
RELEASES = "https://github.com/NVIDIA/gdrcopy"


def on_the_node(node: NodeFacts, lasting: str, *lines: str) -> str:
    """For a change to the kernel or /dev, which a container neither can make nor sees until it is started again."""
    if not node.setup.runtime:
        return "\n".join([f"# On this node. {lasting}.", *lines])
    again = "make the pod again" if node.setup.runtime == "kubernetes" else "start the container again"
    return "\n".join([f"# {ON_THE_HOST}. {lasting}.", *lines, f"# Then {again}, with /dev/gdrdrv passed to it."])


def install_package(node: NodeFacts, deb: str, rpm: str) -> str | None:
    """The command for the system that we run in, which in a container is the image's."""
    commands = {"apt": f"apt-get install {deb}", "dnf": f"dnf install {rpm}", "zypper": f"zypper install {rpm}"}
    return commands.get(node.setup.packages or "")


def mentions_root(remedy: str) -> bool:
    return any(word in remedy for word in ("sudo ", "systemctl "))
