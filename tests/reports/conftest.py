from collections.abc import Callable
from dataclasses import dataclass

import pytest

from pytest_gdrcopy.reports.cli.main import main


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys: pytest.CaptureFixture[str]) -> Callable[..., Ran]:
    """Run `pytest-gdrcopy` with these arguments."""

    def run(*arguments: object) -> Ran:
        status = main([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return run
