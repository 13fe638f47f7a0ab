"""A copy of a report that does not tell which machines it came from."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from pytest_gdrcopy.results.parts import split_by_node
from pytest_gdrcopy.results.report import Report

HIDDEN = "[hidden]"
_DROPPED = {"serial", "uuid", "cluster_uuid"}
_NOBODY = {"local", "localhost", "simulated"}  # names that tell nothing, and that other text needs
_NODE_NAMES = {"node", "hostname", "peer_node"}
_TEST_IDS = {"id", "case", "cases", "pattern", "matched"}
# The format's own words, and versions. A host may be called "gdrdrv" or "pass", and a BIOS may be "1.2.3.4".
_FIXED = {
    *("source", "verdict", "severity", "outcome", "state", "kind", "statistic", "code", "blocked_by", "name"),
    *("flavor", "backend", "allocator", "mapping_type", "mapping_mode", "placement", "link", "platform"),
    *("features", "defects", "symbols", "started", "expires", "claims", "pci_address", "nvidia_module"),
    *("tool_version", "version", "release", "library_version", "driver_version", "nvidia_driver"),
    *("bios", "vbios", "kernel", "cpu", "cpu_vendor", "architecture", "cuda_version", "impact", "simulation"),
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
_ORDINAL = re.compile(r"gpu[0-9]+")


def anonymized(report: Report) -> Report:
    nodes = _plain_nodes(report)
    names = _aliases(nodes)
    secrets = _secrets(report, nodes, names)
    flavors = {flavor["name"] for node in nodes for flavor in node["flavors"]}
    in_text = _scrubber(secrets)
    in_parameters = _scrubber({s: v for s, v in secrets.items() if s not in flavors and not _ORDINAL.fullmatch(s)})

    def scrub(key: str, value: Any) -> Any:
        if key in _DROPPED:
            return None
        if key in _FIXED or not value:
            return value
        if key == "unread":  # its keys are data, and may be any word
            return {in_text(what): in_text(why) for what, why in value.items()}
        if isinstance(value, dict):
            return {inner: scrub(inner, item) for inner, item in value.items()}
        if isinstance(value, list):
            return [scrub(key, item) for item in value]
        if not isinstance(value, str):
            return value
        if key in _NODE_NAMES:
            return names.get(value) or in_text(value)
        if key in _TEST_IDS:
            claim, bracket, parameters = value.partition("[")
            return claim + bracket + in_parameters(parameters)
        return in_text(value)

    # An ssh target may be an alias, or hold a user's name, so the nodes' own names do not cover it.
    command = _SHELL_WORD.sub(lambda word: _XDIST_TARGET.sub(rf"\1={HIDDEN}", word[0]), report.command)
    result = scrub("", {**msgspec.to_builtins(report), "command": command})
    for node in result["node"], *result["other_nodes"]:
        node["name"] = names[node["name"]]
        node["hostname"] = None
    return msgspec.convert(result, Report)


def anonymized_benchmarks(document: dict[str, Any], report: Report) -> dict[str, Any]:
    """pytest-benchmark's document, in which a run over several hosts starts each name with its host."""
    nodes = _plain_nodes(report)
    hosts = {name.partition("/")[0]: alias for name, alias in reversed(_aliases(nodes).items())}

    def renamed(row: dict[str, Any]) -> dict[str, Any]:
        first, slash, rest = row["fullname"].partition("/")
        return row | {"fullname": hosts.get(first, first) + slash + rest}

    return document | {"benchmarks": [renamed(row) for row in document["benchmarks"]]}


def _plain_nodes(report: Report) -> list[dict[str, Any]]:
    return [msgspec.to_builtins(part.node) for part in split_by_node(report)]


def _aliases(nodes: list[dict[str, Any]]) -> dict[str, str]:
    # A simulated node's name tells its flavor, and no more.
    return {
        node["name"]: node["name"] if _is_simulated_name(node["name"], node) else f"node-{number}"
        for number, node in enumerate(nodes, 1)
    }


def _is_simulated_name(name: str, node: dict[str, Any]) -> bool:
    plain = re.fullmatch(r"sim-[\w.-]+", name) and not (node["hostname"] and node["hostname"] in name[4:])
    return bool(node["simulated"] and plain)


def _secrets(report: Report, nodes: list[dict[str, Any]], names: dict[str, str]) -> dict[str, str]:
    """What to leave out, in lower case, and what stands in its place."""
    secrets: dict[str, str] = {}

    def add_host(host: str | None, alias: str) -> None:
        if host and host not in _NOBODY:
            secrets.setdefault(host.lower(), alias)
            if not (short := host.lower().partition(".")[0]).isdigit():
                secrets.setdefault(short, alias)

    for node in nodes:
        alias = names[node["name"]]
        if alias != node["name"]:
            add_host(node["name"], alias)
            add_host(node["name"].partition("/")[0], alias)  # HOST/sim-FLAVOR
        add_host(node["hostname"], alias)
    for node in nodes:
        for address in (node["imex"] and node["imex"]["node_list"]) or []:
            add_host(address, HIDDEN)
        for gpu in node["gpus"]:
            for number in gpu["serial"], gpu["uuid"], gpu["fabric"] and gpu["fabric"]["cluster_uuid"]:
                if number and len(number) > 3:  # not a placeholder such as "0" or "N/A"
                    secrets[number.lower()] = secrets[number.lower().removeprefix("gpu-")] = HIDDEN
    for name in {row.node for row in report.baseline_measurements} - names.keys():
        add_host(name, "baseline-node")
    secrets.pop("", None)
    return secrets


def _scrubber(secrets: dict[str, str]) -> Callable[[str], str]:
    # Whole words only, so that a host called "a" spares the prose. A domain after the name goes with it.
    words = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![a-z0-9])({words})(?![a-z0-9])(?:(?:\.[a-z][a-z0-9-]*){{2,}})?", re.IGNORECASE)

    def scrub(text: str) -> str:
        return _ANY_MACHINE.sub(HIDDEN, pattern.sub(lambda match: secrets.get(match[1].lower(), HIDDEN), text))

    return scrub
