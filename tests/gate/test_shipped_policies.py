"""The policies that people copy, from the examples and the manual."""

import re
from pathlib import Path

import pytest

from ..reports.builders import node, report

ROOT = Path(__file__).parents[2]
EXAMPLES = {path.name: path.read_text() for path in sorted(ROOT.glob("examples/policies/*.toml"))}
IN_THE_MANUAL = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/gating.md").read_text())
IN_THE_JOB = re.findall(r"policy\.toml: \|\n((?: {4}.*\n)+)", (ROOT / "examples/kubernetes/job.yaml").read_text())


def test_the_policies_are_found():
    assert EXAMPLES and IN_THE_MANUAL and IN_THE_JOB


@pytest.mark.parametrize("policy", [*EXAMPLES.values(), *IN_THE_MANUAL, *IN_THE_JOB], ids=lambda text: text[:30])
def test_each_loads_and_gives_rules(rules, policy):
    assert rules(report(), policy)


@pytest.mark.parametrize("name", ["ci.toml", "acceptance.toml", "fabric.toml"])
def test_a_policy_for_real_nodes_refuses_the_simulator(rules, name):
    judged = rules(report(node(simulated=True)), EXAMPLES[name])
    assert "failed: the node is SIMULATED; the policy requires real hardware" in judged
