"""Each finding code and each fault is named by a test. The lists of what was released do not count."""

import ast
import re
from pathlib import Path

import pytest

from pytest_gdrcopy.results.codes import CODES
from pytest_gdrcopy.sim.faults import FAULTS

TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def named():
    """The words in the tests' strings, and the members of enums that they use. Comments do not count."""
    words = set()
    for path in set(TESTS.rglob("*.py")) - set((TESTS / "released").iterdir()):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                words.update(re.findall(r"[\w-]+", node.value))
            elif isinstance(node, ast.Attribute):
                words.add(node.attr)
    return words


@pytest.mark.parametrize("table", [CODES, FAULTS], ids=["finding-codes", "faults"])
def test_each_is_named_by_a_test(named, table):
    assert [name for name, member in table.items() if not {name, member.name} & named] == []
