"""A fleet that does not tell which machines it is made of. Its nodes and clusters stay distinct."""

import functools
from collections.abc import Callable, Iterable

from ..storage.anonymizing import HIDDEN, scrubber
from .reading import LoadedReports
from .runs import NodeRun


def anonymize(loaded: LoadedReports, missing: Iterable[str]) -> dict[str, str]:
    """Change the summaries in place, so that all that is made from them is clean. Gives each missing host's alias."""
    runs = sorted(loaded.runs, key=lambda run: run.name)
    hosts = {host.lower(): run.name for run in runs for host in run.host_names}
    absent = {host: hosts.get(host.lower(), host) for host in missing}
    nodes = _numbered("node", sorted({*(run.name for run in runs), *absent.values()}))
    files = _numbered("report", [*(run.file for run in runs), *loaded.damaged, *loaded.ignored])
    clusters = _numbered("cluster", (gpu.cluster_uuid for run in runs for gpu in run.gpus if gpu.cluster_uuid))
    addresses = _numbered("address", (one for listed in {run.imex_node_list for run in runs} for one in listed or ()))
    # A fleet shows one node's evidence for each cause, so only those nodes' serial numbers can be in its text.
    counted = [run for run in runs if run.counts]
    examples = {(cause.key, cause.weight): run for run in reversed(counted) for cause in run.causes}
    secrets = {word.lower(): HIDDEN for run in set(examples.values()) for word in _identifiers(run)}
    for host, name in [*hosts.items(), *((host.lower(), name) for host, name in absent.items())]:
        secrets[host] = nodes[name]
        if not (short := host.partition(".")[0]).isdigit():
            secrets.setdefault(short, nodes[name])
    scrub = functools.cache(scrubber(secrets))

    for run in runs:
        for cause in run.causes:
            cause.evidence = cause.evidence if examples.get((cause.key, cause.weight)) is run else ""
        _scrub_text(run, scrub)
        run.name, run.file = nodes[run.name], files[run.file]
        run.hostname, run.host_names, run.serial, run.page = None, [run.name], None, None
        run.imex_node_list = run.imex_node_list and tuple(addresses[one] for one in run.imex_node_list)
        run.gpus = [
            gpu._replace(uuid=None, serial=None, cluster_uuid=clusters.get(gpu.cluster_uuid or "")) for gpu in run.gpus
        ]
    loaded.damaged = {files[file]: f"{files[file]}: it could not be read" for file in loaded.damaged}
    loaded.ignored = [files[file] for file in loaded.ignored]
    return {host: nodes[name] for host, name in absent.items()}


def _numbered(noun: str, names: Iterable[str]) -> dict[str, str]:
    distinct = list(dict.fromkeys(names))
    width = len(str(len(distinct)))  # so that the aliases sort as the names did
    return {name: f"{noun}-{number:0{width}}" for number, name in enumerate(distinct, 1)}


def _identifiers(run: NodeRun) -> list[str]:
    numbers = [run.serial, *(number for gpu in run.gpus for number in (gpu.uuid, gpu.serial, gpu.cluster_uuid))]
    # A serial number may be a placeholder, such as "0" or "N/A".
    return [*(number for number in numbers if number and len(number) > 3), *(run.imex_node_list or ())]


def _scrub_text(run: NodeRun, scrub: Callable[[str], str]) -> None:
    run.reason = scrub(run.reason)
    run.not_retested = run.not_retested and scrub(run.not_retested)
    for cause in run.causes:
        cause.title, cause.evidence, cause.remedy = map(scrub, (cause.title, cause.evidence, cause.remedy))
        if cause.key.startswith("run::"):  # it may be made from the reason
            cause.key = scrub(cause.key)
