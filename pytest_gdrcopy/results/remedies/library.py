"""Remedies for libgdrapi, which belongs to the system that we run in: in a container, to its image."""

import posixpath
import shlex

from ..facts import NodeFacts
from .wording import LASTS, RELEASES, install_package


def provide(node: NodeFacts) -> str:
    if usable := _usable_instead(node):
        return usable
    current = [path for path in node.setup.stray_libraries if path.endswith(".so.2")]
    if not current:
        old = "# The node has only libgdrapi 1.x, which today's programs cannot use.\n"
        return old * bool(node.setup.stray_libraries) + install(node)
    folder, sudo = shlex.quote(posixpath.dirname(current[0])), "" if node.setup.runtime else "sudo "
    return (
        f"{_where(node)} The library is there, off the loader's path.\n"
        f"echo {folder} | {sudo}tee /etc/ld.so.conf.d/gdrcopy.conf && {sudo}ldconfig\n"
        "# Or with no root, in each job:\n"
        f"export LD_LIBRARY_PATH={folder}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
    )


def replace(node: NodeFacts) -> str:
    return _usable_instead(node) or f"# Remove that file, which is damaged, of 1.x, or not GDRCopy's.\n{install(node)}"


def install(node: NodeFacts, release: str | None = None) -> str:
    release = release or node.driver.version or "2.4.4 or later"
    head = f"{_where(node)} Get GDRCopy {release} ({RELEASES}), and install its library"
    if command := install_package(node, "./libgdrapi_*.deb", "./gdrcopy-[0-9]*.rpm"):
        return f"{head}:\n{'' if node.setup.runtime else 'sudo '}{command}"
    return f"{head}: the package libgdrapi (deb) or gdrcopy (rpm)."


def _usable_instead(node: NodeFacts) -> str | None:
    """The loader finds a good one, so the fault lies with the one that was asked for."""
    found = next(filter(None, node.loader.values()), None)
    if found is None:
        return None
    return (
        "# Leave out --gdr-library, or name the one that programs load here:\n"
        f"pytest -p gdrcopy --gdr-library={shlex.quote(found.path)}"
    )


def _where(node: NodeFacts) -> str:
    return "# In the container's image, so that it lasts." if node.setup.runtime else f"# On this node. {LASTS}."
