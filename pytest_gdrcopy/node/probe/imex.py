"""IMEX: its channels, its node list, and what its daemon says."""

import json
import re
import subprocess
from collections.abc import Iterator
from typing import Any

from pytest_gdrcopy.results.facts import IMEX_CHANNELS, IMEX_NODE_LIST, ImexFacts, NodeFacts
from pytest_gdrcopy.results.versions import at_least

from .reader import Reader

_TIMEOUT = 5.0


def read_imex(reader: Reader, node: NodeFacts, whole_domain: bool) -> ImexFacts:
    imex = ImexFacts()
    _read_channels(reader, imex)
    if (text := reader.text(IMEX_NODE_LIST, "IMEX node list")) is not None:
        lines = (line.partition("#")[0].strip() for line in text.removeprefix("\ufeff").splitlines())
        imex.node_list = [line for line in lines if line]
    # Asking about the whole domain contacts every peer, so it is opt-in.
    modern = at_least(node.nvidia_driver, "570")
    command = ["nvidia-imex-ctl", *(["-q"] if not whole_domain else ["-N", "-j"] if modern else ["-a", "-q"])]
    try:
        result = reader.host.run(command, _TIMEOUT)
        own = {node.hostname or "", *reader.host.addresses()}
        imex.daemon, imex.domain = parse_status(result.stdout or result.stderr, own)
    except OSError as error:
        reader.unread["IMEX daemon"] = f"{command[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        imex.daemon_error = f"`{' '.join(command)}` gave no answer in {_TIMEOUT:g} s"
    except ValueError as error:
        imex.daemon_error = f"`{' '.join(command)}`: {error}"
    return imex


def parse_status(output: str, own_names: set[str]) -> tuple[str, str | None]:
    """This node's status and the domain's, from one word or from either form of JSON."""
    text = output.strip()
    if re.fullmatch(r"[A-Z][A-Z_]+", text):
        return text, None
    entries: list[tuple[Any, Any]] = []
    domain = None
    try:
        for document in _documents(text):
            domain = document.get("status", domain)
            entries += [(e.get("hostname"), e["message"]) for e in document.get("nodeStatus", [])]
            entries += [(e.get("host"), e["status"]) for e in document.get("nodes", {}).values()]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        entries = []
    if not entries:
        raise ValueError(f"cannot read {text[:120]!r}")
    names = {_short(name) for name in own_names}
    own = [status for host, status in entries if _short(str(host)) in names]
    if not own:
        raise ValueError(f"this node is not among its {len(entries)} entries")
    return str(own[-1]), None if domain is None else str(domain)


def _short(host: str) -> str:
    return host if re.fullmatch(r"[\d.]+|.*:.*", host) else host.lower().partition(".")[0]


def _documents(text: str) -> Iterator[Any]:
    """Several documents may follow one another, with log lines around them."""
    at = text.find("{")
    while at >= 0:
        document, end = json.JSONDecoder().raw_decode(text, at)
        yield document
        at = text.find("{", end)


def _read_channels(reader: Reader, imex: ImexFacts) -> None:
    try:
        names = sorted(reader.host.listdir(IMEX_CHANNELS))
    except FileNotFoundError:
        names = []
    except OSError as error:
        reader.unread["IMEX channels"] = f"{IMEX_CHANNELS}: {error.strerror}"
        return
    majors = reader.character_majors()
    imex.channels = []
    for match in filter(None, (re.fullmatch(r"channel(\d+)", name) for name in names)):
        try:
            numbers = reader.host.device_numbers(f"{IMEX_CHANNELS}/{match[0]}")
        except OSError:
            numbers = None
        if not numbers or numbers[1] != int(match[1]):
            imex.channel_errors.append(f"{match[0]} is not a character device with minor {match[1]}")
        elif majors and majors.get(numbers[0]) != "nvidia-caps-imex-channels":
            imex.channel_errors.append(f"{match[0]} has major {numbers[0]}, which is not IMEX's")
        else:
            imex.channels.append(int(match[1]))
