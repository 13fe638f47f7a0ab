"""What can go wrong with a run itself."""

from pytest_gdrcopy.results.commands import KERNEL_LOG
from pytest_gdrcopy.results.findings import Code, Spec


class RunCode(Code):
    WORKER_STUCK = Spec(
        "worker-stuck",
        "error",
        "a worker is stuck in the kernel and cannot be killed",
        f"{KERNEL_LOG}  # drain the node and reboot it",
        "cuda",
    )
    CANCELLED = Spec(
        "run-cancelled",
        "inconclusive",
        "a signal from outside ended one of the run's processes",
        "# Run it again. If the job was not cancelled, look for the OOM killer:\nsudo dmesg | grep -i 'killed process'",
        "cuda",
    )
    STARVED = Spec(
        "run-starved",
        "inconclusive",
        "the run was suspended or had no CPU for longer than its time limit",
        "pytest -p gdrcopy --gdr-timeout=300  # or run it again when the node is less busy",
    )
    LOW_LIMITS = Spec(
        "low-limits",
        "inconclusive",
        "this job may open too few files, or start too few processes",
        "ulimit -n -u; cat /sys/fs/cgroup/pids.max  # allow 1024 files, and 100 processes and threads a GPU",
        "cuda",
    )
    TEARDOWN_FAILED = Spec(
        "teardown-failed",
        "error",
        "a fixture of module or session scope failed as its worker stopped",
        "pytest -p gdrcopy --setup-show -s PATH  # with the paths of your own tests",
    )
    HOST_UNREACHABLE = Spec(
        "host-unreachable", "error", "a host did not report", "ssh HOST python3 -m pytest -p gdrcopy --collect-only -q"
    )
    NOTHING_APPLIED = Spec(
        "nothing-applied",
        "inconclusive",
        "no case applied on a host",
        "pytest -p gdrcopy -rs  # there; shows why each was left out",
    )
