"""What a run says of a program that relies on GDRCopy."""

from typing import Literal

import msgspec

CONSUMER_NAMES = "ucx", "nccl", "libfabric", "nvshmem", "aws-ofi-nccl"


class Consumer(msgspec.Struct, kw_only=True):
    node: str
    name: str
    verdict: Literal["works", "fails", "untested"]
    detail: str
    required: bool
