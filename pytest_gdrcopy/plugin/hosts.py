"""Names the hosts of `--dist each`, and tries each before xdist does."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pytest

from .. import __version__

_PATIENCE = 60
_QUESTION = "-c 'import pytest_gdrcopy, xdist; print(pytest_gdrcopy.__version__)'"


class RemoteHost(NamedTuple):
    label: str
    spec: str
    error: str | None


def check_hosts(config: pytest.Config) -> list[RemoteHost]:
    from execnet import XSpec
    from xdist.workermanage import parse_tx_spec_config

    texts = parse_tx_spec_config(config)
    specs = [XSpec(text) for text in texts]
    names = [spec.id or (spec.ssh.split()[-1].rpartition("@")[2] if spec.ssh else "local") for spec in specs]
    labels = [f"{name}-{at + 1}" if names.count(name) > 1 else name for at, name in enumerate(names)]
    with ThreadPoolExecutor(32) as pool:
        errors = pool.map(_try_host, specs)
    # The label rides in the specification, where a worker that xdist restarts still has it.
    return [
        RemoteHost(label, f"{text}//env:GDRCOPY_HOST_LABEL={label}", error)
        for label, text, error in zip(labels, texts, errors, strict=True)
    ]


def _try_host(spec: Any) -> str | None:
    if not spec.ssh:
        return None
    options = ["-F", spec.ssh_config] if spec.ssh_config else []
    command = ["ssh", *options, *spec.ssh.split(), f"{spec.python or 'python'} {_QUESTION}"]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_PATIENCE
        )
    except subprocess.TimeoutExpired:
        return f"ssh gave no answer in {_PATIENCE} s"
    except OSError as error:
        return f"ssh cannot be run: {error.strerror}"
    if result.returncode:
        return result.stderr.strip().rpartition("\n")[2] or f"ssh exited with status {result.returncode}"
    theirs = result.stdout.strip().rpartition("\n")[2]
    return None if theirs == __version__ else f"it has pytest-gdrcopy {theirs}, and this host has {__version__}"
