"""The output of nvidia-imex-ctl: one word, or the JSON of driver 565 or of 580."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_gdrcopy.results.facts import ImexPeer


class Status(NamedTuple):
    own: str | None  # None if no entry is this node's, as under Kubernetes, where all have generated names
    domain: str | None
    version: str | None
    peers: list[ImexPeer]


def parse_status(output: str, own_names: set[str]) -> Status:
    text = output.strip()
    if re.fullmatch(r"[A-Z][A-Z_]+", text):
        return Status(text, None, None, [])
    nodes: dict[str, ImexPeer] = {}
    connections: dict[str, dict[str, str]] = {}
    domain = None
    try:
        for document in _documents(text):
            domain = document.get("status", domain)
            for entry in document.get("nodeStatus", []):
                nodes[str(entry["hostname"])] = ImexPeer(str(entry["hostname"]), str(entry["message"]))
            for entry in document.get("nodes", {}).values():
                host = str(entry["host"])
                nodes[host] = ImexPeer(host, str(entry["status"]), str(entry.get("version") or "") or None)
                connections[host] = {str(to["host"]): str(to["status"]) for to in entry.get("connections", {}).values()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        nodes = {}
    if not nodes:
        raise ValueError(f"cannot read {text[:120]!r}")
    own = next((node for node in nodes.values() if short_name(node.host) in own_names), ImexPeer(""))
    peers = [node for node in nodes.values() if node is not own]
    for peer in peers:
        peer.connection = connections.get(own.host, {}).get(peer.host)
    return Status(own.status, None if domain is None else str(domain), own.version, peers)


def is_address(host: str) -> bool:
    return bool(re.fullmatch(r"[\d.]+|.*:.*", host))


def short_name(host: str) -> str:
    return host.lower() if is_address(host) else host.lower().partition(".")[0]


def _documents(text: str) -> Iterator[Any]:
    """Several documents may follow one another, with log lines around them."""
    at = text.find("{")
    while at >= 0:
        document, end = json.JSONDecoder().raw_decode(text, at)
        yield document
        at = text.find("{", end)
