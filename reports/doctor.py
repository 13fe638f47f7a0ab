"""`pytest-gdrcopy doctor`: the node's facts and findings, without the cases."""

import argparse
import dataclasses
import json
import os

from pytest_gdrcopy.document import SCHEMA_VERSION, Finding, Verdict
from pytest_gdrcopy.node.site import Site, examine, unexamined_sites
from pytest_gdrcopy.node.summary import by_severity, describe_hardware, describe_node, explain
from pytest_gdrcopy.plugin.options import OPTIONS
from pytest_gdrcopy.plugin.values import OptionError, Values
from pytest_gdrcopy.text import printable
from pytest_gdrcopy.verdict import EXIT_STATUS, counting

from .errors import InputError

_SHARED_OPTIONS = "gpu", "backend", "library", "timeout", "imex-domain", "sim", "fault"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the facts and findings as JSON")
    for name in _SHARED_OPTIONS:
        metavar, meaning = OPTIONS[name]
        spellings = f"--gdr-{name}", f"--{name}"
        if metavar:
            parser.add_argument(*spellings, dest=name, metavar=metavar, help=meaning)
        else:
            parser.add_argument(*spellings, dest=name, action="store_const", const=True, help=meaning)


def run(options: argparse.Namespace) -> int:
    if options.library and os.path.exists(options.library):
        options.library = os.path.abspath(options.library)
    try:
        settings = Values(vars(options).get).settings()
    except OptionError as error:
        raise InputError(str(error)) from None
    sites = unexamined_sites(settings)
    for site in sites:
        examine(site, settings)
    findings = [finding for site in sites for finding in by_severity(site.findings)]
    for finding in findings:
        if finding["code"] == "gpu-not-found":
            raise InputError(f"--gdr-gpu: {finding['evidence']}")
    verdict, reason = _judge(findings)
    if options.json:
        first, *others = (dataclasses.asdict(site.facts) for site in sites)
        head = {"schema_version": SCHEMA_VERSION, "verdict": verdict, "reason": reason, "simulated": first["simulated"]}
        print(json.dumps({**head, "node": first, "other_nodes": others, "findings": findings}, indent=2))
    else:
        for site in sites:
            _print(site)
        print(f"verdict: {verdict}{' (simulated)' if settings.simulate else ''}: {reason}")
    return EXIT_STATUS[verdict]


def _judge(findings: list[Finding]) -> tuple[Verdict, str]:
    if errors := counting(findings, "error"):
        return "fail", errors[0]["title"]
    if doubts := counting(findings, "inconclusive"):
        return "inconclusive", doubts[0]["title"]
    return "pass", "the install works; `pytest -p gdrcopy` judges whether it is correct and safe"


def _print(site: Site) -> None:
    for line in *describe_node(site.facts), *describe_hardware(site.facts):
        print(printable(line))
    for finding in by_severity(site.findings):
        print(f"\n{finding['severity']}: {explain(finding)}")
    print()
