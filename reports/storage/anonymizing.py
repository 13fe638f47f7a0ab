"""A copy of a report that does not tell which machines it came from, or whose they are."""

import dataclasses
import enum
import re
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from pytest_gdrcopy.results.facts import NodeFacts
from pytest_gdrcopy.results.parts import split_by_node
from pytest_gdrcopy.results.report import Report

HIDDEN = "[hidden]"
_DROPPED = {"serial", "uuid", "cluster_uuid", "hostname", "user"}
_NOBODY = {"local", "localhost", "simulated"}  # names that tell nothing, and that other text needs
_NODE_NAMES = {"node", "peer_node"}
_TEST_IDS = {"id", "case", "cases", "pattern", "matched", "left_out_ids", "name"}  # only a parameter may name a host
# The format's own words, and versions. A host may be called "gdrdrv" or "quick", and a BIOS may be "1.2.3.4".
# Any field that is not listed here, nor an enum or a Literal, is searched as text.
_FIXED = {
    *("code", "blocked_by", "level", "state", "error_counts", "links", "numa_cpus"),
    *("flavor", "backend", "allocator", "mapping_type", "mapping_mode", "placement", "link", "platform"),
    *("features", "defects", "symbols", "started", "expires", "claims", "pci_address", "nvidia_module"),
    *("tool_version", "version", "release", "library_version", "driver_version", "nvidia_driver"),
    *("bios", "vbios", "kernel", "cpu", "cpu_vendor", "architecture", "cuda_version", "simulation"),
    *(
        "maker",
        "model",
        "os",
        "reference",
        "device",
        "same_as",
        "dkms_version",
        "service",
        "built_for",
        "loads",
        "calls",
    ),
}
# What identifies a machine even if no node's facts name it: a peer in the daemon's output, say.
_ANY_MACHINE = re.compile(
    r"(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![\w.])[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?!\w|\.[0-9])"
    r"|(?<![\w:])(?:(?:[0-9a-f]{1,4}:){7}|(?:[0-9a-f]{1,4}:){1,6}(?::[0-9a-f]{1,4}){0,5}:)[0-9a-f]{1,4}(?![\w:])",
    re.IGNORECASE,
)
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_XDIST_TARGET = re.compile(r"""\b(ssh|socket)=(?:(?!//)[^'"])*""")
_HOME = re.compile(r"""(/(?:home|users)/)[^\s/:'"]+""", re.IGNORECASE)
_PATH_VARIABLES = {"LD_LIBRARY_PATH", "LD_PRELOAD"}
_ORDINAL = re.compile(r"gpu[0-9]+")
_SHORTEST_SECRET = 4  # a shorter one is a placeholder such as "0" or "N/A", and would match everywhere


def anonymized(report: Report) -> Report:
    nodes = [part.node for part in split_by_node(report)]
    names = _aliases(nodes)
    strangers = [row.node for row in report.baseline_measurements] + [node.name for node in report.baseline_nodes]
    strangers = [name for name in dict.fromkeys(strangers) if name not in names]
    names |= {name: f"baseline-node-{number}" for number, name in enumerate(strangers, 1)}
    for row in report.measurements:
        if row.peer_node and row.peer_node not in names:
            names[row.peer_node] = f"node-{len(names) + 1}"

    secrets = _secrets([*nodes, *report.baseline_nodes], names, report.info)
    flavors = {flavor.name for node in nodes for flavor in node.flavors}
    command = _SHELL_WORD.sub(lambda word: _without_targets(word[0], report.info), report.command)
    hidden = msgspec.structs.replace(report, command=command, info=dict.fromkeys(report.info, HIDDEN))
    result: Report = _Copier(names, secrets, flavors).copy("", hidden)
    return result


def anonymized_benchmarks(document: dict[str, Any], report: Report) -> dict[str, Any]:
    """pytest-benchmark's document, in which a run over several hosts starts each name with its host."""
    names = _aliases([part.node for part in split_by_node(report)])
    hosts = {name.partition("/")[0]: alias for name, alias in reversed(names.items())}

    def renamed(row: dict[str, Any]) -> dict[str, Any]:
        first, slash, rest = row["fullname"].partition("/")
        return row | {"fullname": hosts.get(first, first) + slash + rest}

    return document | {"benchmarks": [renamed(row) for row in document["benchmarks"]]}


class _Copier:
    """Copies any part of a report, and treats each value by the name of its field."""

    def __init__(self, names: dict[str, str], secrets: dict[str, str], flavors: set[str]) -> None:
        self._names, self._in_text = names, scrubber(secrets)
        self._in_parameters = scrubber(
            {
                secret: alias
                for secret, alias in secrets.items()
                if secret not in flavors and not _ORDINAL.fullmatch(secret)
            }
        )

    def copy(self, field: str, value: Any) -> Any:
        if field in _DROPPED:
            return None
        if value is None or isinstance(value, int | float | enum.Enum):
            return value
        if isinstance(value, str):
            return self._text(field, value)
        if isinstance(value, list):
            return [self.copy(field, item) for item in value]
        if isinstance(value, dict):  # its keys are data: a node's name, or any word
            return {self._text("node", key): self.copy(field, item) for key, item in value.items()}
        changes = {name: self.copy(name, getattr(value, name)) for name in _open_fields(value.__class__)}
        if isinstance(value, NodeFacts):
            changes["name"] = self._names[value.name]
            changes["environment"] |= dict.fromkeys(_PATH_VARIABLES & value.environment.keys(), HIDDEN)
        if isinstance(value, msgspec.Struct):
            return msgspec.structs.replace(value, **changes)
        return dataclasses.replace(value, **changes)

    def _text(self, field: str, text: str) -> str:
        if field in _NODE_NAMES and text in self._names:
            return self._names[text]
        if field in _TEST_IDS:
            claim, bracket, parameters = text.partition("[")
            return claim + bracket + self._in_parameters(parameters)
        return self._in_text(text)


@cache
def _open_fields(kind: Any) -> list[str]:
    """The fields of a row that may hold a machine's name."""
    literal: Any = Literal
    return [
        name
        for name, hint in get_type_hints(kind).items()
        if name not in _FIXED and literal not in map(get_origin, (hint, *get_args(hint)))
    ]


def _without_targets(word: str, info: dict[str, str]) -> str:
    """One word of the command. An ssh target may be an alias or hold a user's name, which no node's facts tell."""
    for key in info:
        if given := re.match(rf"""['"]?((?:--gdr-info=)?{re.escape(key)})=""", word):
            return f"'{given[1]}={HIDDEN}'"
    return _XDIST_TARGET.sub(rf"\1={HIDDEN}", word)


def _aliases(nodes: list[NodeFacts]) -> dict[str, str]:
    # A simulated node's name tells its flavor, and no more.
    return {
        node.name: node.name if _has_simulated_name(node) else f"node-{number}" for number, node in enumerate(nodes, 1)
    }


def _has_simulated_name(node: NodeFacts) -> bool:
    plain = re.fullmatch(r"sim-[\w.-]+", node.name) and not (node.hostname and node.hostname in node.name[4:])
    return bool(node.simulated and plain)


def _secrets(nodes: list[NodeFacts], names: dict[str, str], info: dict[str, str]) -> dict[str, str]:
    """What to leave out, in lower case, and what stands in its place."""
    secrets: dict[str, str] = {}

    def add_host(host: str | None, alias: str) -> None:
        if host and host not in _NOBODY:
            secrets.setdefault(host.lower(), alias)
            if not (short := host.lower().partition(".")[0]).isdigit():
                secrets.setdefault(short, alias)

    for name, alias in names.items():
        if alias != name:
            add_host(name, alias)
            add_host(name.partition("/")[0], alias)  # HOST/sim-FLAVOR
    for node in nodes:
        add_host(node.hostname, names[node.name])
    others: list[str | None] = list(info.values())
    for node in nodes:
        if node.imex:
            for address in *(node.imex.node_list or []), *(peer.host for peer in node.imex.peers):
                add_host(address, HIDDEN)
        others.append(node.serial)
        for gpu in node.gpus:
            others += gpu.serial, gpu.uuid, gpu.fabric.cluster_uuid if gpu.fabric else None
    for secret in others:
        if secret and len(secret) >= _SHORTEST_SECRET and secret.lower() not in _NOBODY:
            secrets.setdefault(secret.lower(), HIDDEN)
            secrets.setdefault(secret.lower().removeprefix("gpu-"), HIDDEN)
    secrets.pop("", None)
    return secrets


def scrubber(secrets: dict[str, str]) -> Callable[[str], str]:
    """`secrets` gives each word, in lower case, what stands in its place."""
    # Whole words only, so that a host called "a" spares the prose. A domain after the name goes with it.
    words = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![a-z0-9])({words})(?![a-z0-9])(?:(?:\.[a-z][a-z0-9-]*){{2,}})?", re.IGNORECASE)

    @cache  # most of a report's text is repeated
    def scrub(text: str) -> str:
        text = _HOME.sub(rf"\1{HIDDEN}", text)
        return _ANY_MACHINE.sub(HIDDEN, pattern.sub(lambda match: secrets.get(match[1].lower(), HIDDEN), text))

    return scrub
