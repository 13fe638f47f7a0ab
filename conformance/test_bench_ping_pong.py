"""Benchmarks of a round trip between the CPU and a running kernel, in place of pplat."""

import pytest

from pytest_gdrcopy.bench.harness import Bench
from pytest_gdrcopy.bench.pingpong import PAYLOAD_AT, NoAnswer, time_ping_pong
from pytest_gdrcopy.cuda import Buffer
from pytest_gdrcopy.cuda.kernels import KernelUnavailable
from pytest_gdrcopy.gdr import Connection, Mapping
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.figures import PING_PONG, PING_PONG_HOST
from pytest_gdrcopy.results.findings import Inconclusive

from .support import assert_same, filled

pytestmark = [pytest.mark.gdr_benchmark, pytest.mark.parametrize("payload", [0, 4096], ids=["flag", "4096B"])]


def measure(bench: Bench, name: str, mailbox: Buffer, mapping: Mapping | None, size: int) -> None:
    source = bench.allocate_host(size) if size else None
    content = filled(source) if source else b""
    try:
        timing = time_ping_pong(mailbox.device, mailbox, mapping, source, 2 * bench.settings.seconds)
    except KernelUnavailable as error:
        pytest.skip(str(error))
    except NoAnswer as error:
        if bench.target.gpu.other_processes:
            raise Inconclusive(GpuCode.GPU_BUSY, str(error)) from None
        raise
    # Only afterwards: data is not promised to reach a running kernel before the flag that follows it.
    assert_same(mailbox.read(size, PAYLOAD_AT), content, what="the payload")
    bench.record(name, size, timing)


def test_ping_pong(_bench: Bench, gdr: Connection, payload: int) -> None:
    """The CPU writes a flag, alone or after a payload, through GDRCopy; a kernel answers in host memory."""
    mailbox = _bench.allocate(PAYLOAD_AT + payload, to_map=True)
    measure(_bench, PING_PONG, mailbox, _bench.map(mailbox), payload)


def test_ping_pong_through_host_memory(_bench: Bench, payload: int) -> None:
    """The same kernel polls pinned host memory: the round trip without GDRCopy."""
    measure(_bench, PING_PONG_HOST, _bench.allocate_host(PAYLOAD_AT + payload), None, payload)
