"""What timings show."""

from pytest_gdrcopy.results.findings import Code, Spec


class SpeedCode(Code):
    WRITE_COMBINING_LOST = Spec(
        "write-combining-lost",
        "error",
        "writes to a write-combined mapping are as slow as uncached ones",
        "sudo grep -v write-back /sys/kernel/debug/x86/pat_memtype_list  # BAR1 should be write-combining",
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
