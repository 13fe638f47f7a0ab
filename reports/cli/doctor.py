"""`pytest-gdrcopy doctor`: the node's facts and findings, without the cases."""

import argparse
import dataclasses
import json
from pathlib import Path

import msgspec

from pytest_gdrcopy.node.summary import describe_hardware, describe_node, explain
from pytest_gdrcopy.node.under_test import NodeUnderTest, examine
from pytest_gdrcopy.nodes import nodes_to_test, with_simulation_checked
from pytest_gdrcopy.options.parsing import Given, OptionError, parse_settings
from pytest_gdrcopy.options.table import OPTIONS
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.findings import by_severity
from pytest_gdrcopy.results.report import SCHEMA_VERSION, empty_report
from pytest_gdrcopy.results.scope import Scope
from pytest_gdrcopy.results.verdict import EXIT_STATUS, judge_report
from pytest_gdrcopy.text import printable

from ..storage.errors import InputError

_SHARED_OPTIONS = "gpu", "backend", "library", "timeout", "imex-domain", "sim", "fault"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the facts and findings as JSON")
    for name in _SHARED_OPTIONS:
        option = OPTIONS[name]
        spellings = option.flag, f"--{name}"
        if option.form:
            parser.add_argument(*spellings, dest=name, metavar=option.form, help=option.help)
        else:
            parser.add_argument(*spellings, dest=name, action="store_const", const=True, help=option.help)


def run(options: argparse.Namespace) -> int:
    typed = {name: value for name in _SHARED_OPTIONS if (value := vars(options)[name]) is not None}
    try:
        settings = with_simulation_checked(
            parse_settings(Given(OPTIONS[name], value, Path.cwd()) for name, value in typed.items())
        )
    except OptionError as error:
        raise InputError(str(error)) from None
    nodes = nodes_to_test(settings)
    for node in nodes:
        examine(node, settings)
    findings = [finding for node in nodes for finding in by_severity(node.findings)]
    for finding in findings:
        if finding.code == GpuCode.GPU_NOT_FOUND:
            raise InputError(f"--gdr-gpu: {finding.evidence}")
    report = empty_report(nodes[0].facts, "run", "pytest-gdrcopy doctor")
    report.complete, report.findings, report.scope = True, findings, Scope(partial=True, level="doctor")
    verdict, reason = judge_report(report)
    if options.json:
        first, *others = (dataclasses.asdict(node.facts) for node in nodes)
        head = {"schema_version": SCHEMA_VERSION, "verdict": verdict, "reason": reason, "simulated": first["simulated"]}
        print(
            json.dumps(
                {**head, "node": first, "other_nodes": others, "findings": msgspec.to_builtins(findings)}, indent=2
            )
        )
    else:
        for node in nodes:
            _print(node)
        print(f"verdict: {verdict}{' (simulated)' if settings.simulate else ''}: {reason}")
    return EXIT_STATUS[verdict]


def _print(node: NodeUnderTest) -> None:
    for line in *describe_node(node.facts), *describe_hardware(node.facts):
        print(printable(line))
    for finding in by_severity(node.findings):
        print(f"\n{finding.severity}: {explain(finding)}")
    print()
