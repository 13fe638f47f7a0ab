"""A round trip between the CPU and a resident kernel that polls a flag."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_gdrcopy import _native, _timing
from pytest_gdrcopy.cuda import Allocator, Buffer, Device
from pytest_gdrcopy.cuda.kernels import STOP, open_stream, ping_pong_ptx
from pytest_gdrcopy.gdr import Mapping
from pytest_gdrcopy.gdr.errors import check_status
from pytest_gdrcopy.hostmem import locate
from pytest_gdrcopy.results.figures import WRITE

from .timing import Clocking, Timing, measure, sample

PAYLOAD_AT = 4096  # the flag is at the start of the mailbox
_THREADS = 256
_ANSWER_TIMEOUT = 3.0  # for one answer, while the GPU may be serving other contexts


class NoAnswer(Exception):
    pass


@contextmanager
def resident_kernel(device: Device, mailbox: Buffer, reply: Buffer, payload: int, lifetime: float) -> Iterator[None]:
    """Start the kernel; at the end of the block, wait for it. It ends by itself after `lifetime` seconds."""
    mailbox.fill(0)
    reply.fill(0)
    with open_stream(device) as stream:
        kernel = stream.load(ping_pong_ptx(), "ping_pong")
        arguments = (mailbox.address, reply.address, mailbox.address + PAYLOAD_AT, payload // 4, int(lifetime * 1e9))
        stream.launch(kernel, 1, _THREADS if payload else 1, *arguments)
        yield


def time_ping_pong(
    device: Device, mailbox: Buffer, mapping: Mapping | None, payload: Buffer | None, seconds: float
) -> Timing:
    """Signal through `mapping`, or with none through plain stores to a mailbox in pinned host memory."""
    flag = mapping.address if mapping else mailbox.address
    function = mapping.pin.connection.library._address_of(WRITE) if mapping else 0
    source, size = (payload.address, payload.size) if payload else (0, 0)
    copy = function, mapping.pin.handle if mapping else 0, flag + PAYLOAD_AT, source, size
    sequence = 0

    def loop(clocking: Clocking) -> int:
        nonlocal sequence
        status, taken, sequence = _timing.time_pings(
            clocking, copy, flag, reply.address, sequence, int(_ANSWER_TIMEOUT * 1e9)
        )
        if status == _timing.NO_ANSWER:
            raise NoAnswer(f"the kernel did not answer flag {sequence} within {_ANSWER_TIMEOUT:g} s")
        check_status(status, WRITE, flag)
        return taken

    with (
        device.allocate(4096, Allocator.PINNED_HOST) as reply,
        resident_kernel(device, mailbox, reply, size, lifetime=2 * seconds + _ANSWER_TIMEOUT + 1),
    ):
        try:
            sample(loop, 1, 1, 0)  # the launch must not count as the warm-up's first call
            return measure(loop, seconds)
        finally:
            stop = STOP.to_bytes(4, sys.byteorder)
            _native.move(flag, locate(stop)[0], 4, 4)
