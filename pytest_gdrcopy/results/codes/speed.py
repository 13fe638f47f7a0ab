"""What timings show."""

from pytest_gdrcopy.results.commands import ISSUES, LOGGING
from pytest_gdrcopy.results.findings import Code, Spec


class SpeedCode(Code):
    WRITE_COMBINING_LOST = Spec(
        "write-combining-lost",
        "error",
        "writes to a mapping are as slow as uncached ones",
        "# If memcpy into the mapping is fast, libgdrapi is at fault: reinstall it from a release. If not:\n"
        "sudo grep -v write-back /sys/kernel/debug/x86/pat_memtype_list  # BAR1 should be write-combining",
        impact="speed",
        consequence="Messages that jobs write to the GPU through GDRCopy take many times longer",
    )
    SLOW_READS = Spec(
        "slow-reads",
        "error",
        "reads from a mapping are many times slower than any that has been published",
        "# Reinstall libgdrapi from a release. It should name a routine with streaming loads, such as SSE41 or AVX2:\n"
        f"{LOGGING}",
        impact="speed",
        consequence="Messages that jobs read from the GPU through GDRCopy take many times longer",
    )
    LATE_WRITES = Spec(
        "late-writes",
        "error",
        "small writes often reach the GPU late, as when no store fence follows them",
        "# Reinstall libgdrapi from a release: each one fences its writes.",
        impact="speed",
        consequence="A kernel that waits for a flag from the CPU now and then waits tens of times longer",
        reference=f"{ISSUES}/21",
    )
    UNSTABLE_LATENCY = Spec(
        "unstable-latency",
        "warning",
        "small copies often stall",
        "sudo cpupower frequency-set -g performance  # then measure again, on an idle node",
    )
    SLOW_LINK = Spec(
        "slow-link",
        "error",
        "a link between two GPUs is much slower than the node's other links of that kind",
        "nvidia-smi nvlink --status; nvidia-smi topo -m",
        impact="speed",
        consequence="A collective that crosses this link runs at its speed",
    )
    CANNOT_MEASURE = Spec(
        "cannot-measure",
        "inconclusive",
        "a measurement that was asked for cannot be made here",
        "pytest -p gdrcopy --gdr-bench  # without that size or mapping type",
    )
    NOTHING_MEASURED = Spec(
        "nothing-measured",
        "inconclusive",
        "benchmarks were asked for and nothing was measured",
        "pytest -p gdrcopy --gdr-bench -rs  # shows why each was left out",
    )
