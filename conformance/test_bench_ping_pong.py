"""Benchmarks of a round trip between the CPU and a running kernel, in place of pplat."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from pytest_gdrcopy.bench.declaring import in_rounds
from pytest_gdrcopy.bench.harness import Bench
from pytest_gdrcopy.bench.pingpong import PAYLOAD_AT, NoAnswer, time_gpu_producer, time_ping_pong
from pytest_gdrcopy.cuda import Buffer
from pytest_gdrcopy.cuda.kernels import KernelUnavailable
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.results.codes.gpu import GpuCode
from pytest_gdrcopy.results.figures import GPU_PRODUCER, PING_PONG, PING_PONG_HOST
from pytest_gdrcopy.results.findings import Inconclusive

from .support import assert_same, filled

pytestmark = [pytest.mark.gdr_benchmark, pytest.mark.parametrize("payload", [0, 4096], ids=["flag", "4096B"])]


@contextmanager
def needing_an_answer(bench: Bench) -> Iterator[None]:
    try:
        yield
    except KernelUnavailable as error:
        pytest.skip(str(error))
    except NoAnswer as error:
        if bench.target.gpu.other_processes:
            raise Inconclusive(GpuCode.GPU_BUSY, str(error)) from None
        raise


def measure(bench: Bench, name: str, mailbox: Buffer, mapping: Mapping | None, size: int) -> None:
    source = bench.allocate_host(size) if size else None
    if source:
        filled(source)
    with needing_an_answer(bench):
        timing = time_ping_pong(mailbox, mapping, source, 2 * bench.seconds)
    if source:  # only now: data is not promised to reach a running kernel before the flag that follows it
        assert_same(mailbox.read(size, PAYLOAD_AT), source.read(), what="the payload")
    bench.record(name, size, timing)


@pytest.mark.usefixtures("gdr")
@in_rounds
def test_ping_pong(bench: Bench, payload: int) -> None:
    """The CPU writes a flag, alone or after a payload, through GDRCopy; a kernel answers in host memory."""
    mailbox = bench.allocate(PAYLOAD_AT + payload, to_map=True)
    measure(bench, PING_PONG, mailbox, bench.map(mailbox), payload)


@in_rounds
def test_ping_pong_through_host_memory(bench: Bench, payload: int) -> None:
    """The same kernel polls pinned host memory: the round trip without GDRCopy."""
    measure(bench, PING_PONG_HOST, bench.allocate_host(PAYLOAD_AT + payload), None, payload)


@pytest.mark.usefixtures("gdr")
@in_rounds
def test_the_gpu_as_producer(bench: Bench, payload: int) -> None:
    """A kernel writes a flag, alone or after a payload; the CPU reads the payload and answers, both through GDRCopy."""
    mailbox = bench.allocate(PAYLOAD_AT + payload, to_map=True)
    mapping, received = bench.map(mailbox), bench.allocate_host(payload) if payload else None
    with needing_an_answer(bench):
        timing, last = time_gpu_producer(mailbox, mapping, received, 2 * bench.seconds)
    expected = last.to_bytes(4, sys.byteorder) * (payload // 4)
    assert_same(mapping.read(payload, PAYLOAD_AT), expected, what="the last payload")
    bench.record(GPU_PRODUCER, payload, timing)
