"""The kernel's own health: its taint, its count of warnings, and the reports in its log."""

import re
from dataclasses import dataclass

from pytest_gdrcopy.node.kernel_trouble import Incident, KernelTrouble

from .reader import Reader

_COUNTERS = "warn_count", "oops_count"  # in /sys/kernel, from Linux 6.2; a taint shows only the first of its kind
_REPORT_STARTS = re.compile(
    r"WARNING: (CPU:|at |\S+:\d+ at |possible )|(watchdog: )?BUG: |kernel BUG at |Oops|UBSAN: |INFO: task .* blocked"
    r"|general protection fault|Unable to handle kernel|Internal error: "
)
_REPORT_ENDS = re.compile(r"---\[ end trace|-+\[ cut here")
_STACK_STARTS = re.compile(r"Call [Tt]race:")
# "Modules linked in" has the name without brackets, and a frame after "?" is a leftover on the stack.
_IN_GDRDRV = re.compile(r"(?!\s*\? ).*\+0x[0-9a-f]+/0x[0-9a-f]+ \[gdrdrv[ \]]")
_LONGEST_REPORT = 150


@dataclass(frozen=True)
class KernelMark:
    """The state before GDRCopy was first touched."""

    taint: int | None
    counts: dict[str, int]
    last_record: int | None  # None: the log cannot be read


def mark_kernel(reader: Reader) -> KernelMark:
    counts = {name: reader.number(f"/sys/kernel/{name}") for name in _COUNTERS}
    log = reader.kernel_log
    return KernelMark(
        reader.number("/proc/sys/kernel/tainted"),
        {name: count for name, count in counts.items() if count is not None},
        None if log is None else max((number for number, _ in log), default=-1),
    )


def trouble_since(before: KernelMark, reader: Reader) -> KernelTrouble:
    now = mark_kernel(reader)
    last = before.last_record
    lines = [] if last is None else [line for number, line in reader.kernel_log or [] if number > last]
    return KernelTrouble(
        new_taint=0 if before.taint is None else (now.taint or 0) & ~before.taint,
        rises={name: now.counts[name] - old for name, old in before.counts.items() if now.counts.get(name, 0) > old},
        incidents=[Incident(report[0], list(filter(_IN_GDRDRV.match, report))) for report in _reports(lines)],
        log_was_read=last is not None and now.last_record is not None,
    )


def _reports(lines: list[str]) -> list[list[str]]:
    reports: list[list[str]] = []
    current: list[str] | None = None
    for line in lines:
        # An oops has several opening lines before its stack.
        if _REPORT_STARTS.match(line) and (current is None or any(map(_STACK_STARTS.match, current))):
            reports.append(current := [])
        if current is not None:
            current.append(line)
            if _REPORT_ENDS.match(line) or len(current) >= _LONGEST_REPORT:
                current = None
    return reports
