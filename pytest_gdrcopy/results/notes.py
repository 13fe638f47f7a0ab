"""What a case sends to the judge, beside pytest's own report."""

import msgspec

from .findings import Finding
from .measurements import Measurement


class Timed(msgspec.Struct):
    measurement: Measurement
    samples_ns: list[float]  # for pytest-benchmark
    group: str | None = None  # a user's own benchmark may name one


class CaseNotes(msgspec.Struct, kw_only=True, omit_defaults=True):
    # A case adds these.
    findings: list[Finding] = []
    timed: list[Timed] = []
    recorded: str = ""  # what it observed and did not judge
    # The plugin adds these.
    node: str = ""
    id: str | None = None  # where pytest's ID has a host's name before it
    gpu: int | None = None
    flavor: str | None = None
    claim: str = ""
    consumer: str | None = None
    blocked_by: str | None = None  # a finding's code
    waived: bool = False
    left_out: bool = False  # something outside the suite skipped it
