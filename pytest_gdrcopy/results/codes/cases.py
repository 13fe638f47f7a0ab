"""What a failed case shows."""

from pytest_gdrcopy.results.commands import ISSUES, KERNEL_LOG, LOGGING, UPGRADE
from pytest_gdrcopy.results.findings import Code, Spec

_NEW_BOTH = f"# Reinstall gdrdrv and libgdrapi, both from one release.\n{UPGRADE}"
_NEW_LIBRARY = "# Reinstall libgdrapi from a release."
_REPORT = f"# If it still fails, send the report of --gdr-report=DIR to {ISSUES}"
_DRAIN = f"# Drain the node, or keep GDRCopy from users who do not trust each other.\n{_NEW_BOTH}\n{_REPORT}"
_CHECK_CUDA = f"nvidia-smi -q -d ECC; {KERNEL_LOG}\n# If they show nothing, reinstall the NVIDIA driver."


class CaseCode(Code):
    MAPPING_OUTLIVES_MEMORY = Spec(
        "mapping-outlives-memory",
        "error",
        "a mapping still shows GPU memory that was freed",
        _DRAIN,
        impact="isolation",
        consequence="A process can read and write memory that the next job on this GPU is given",
    )
    MAPPING_OUTLIVES_PIN = Spec(
        "mapping-outlives-pin",
        "error",
        "a mapping is still there after its unmap, unpin or close",
        _DRAIN,
        impact="isolation",
        consequence="A process keeps a window on the GPU, through which other jobs' memory can later be reached",
    )
    MAPPING_INHERITED = Spec(
        "mapping-inherited",
        "error",
        "a forked child inherits its parent's mappings",
        _DRAIN,
        impact="isolation",
        consequence="A child process can read and write its parent's GPU memory",
    )
    FOREIGN_ACCESS = Spec(
        "foreign-access",
        "error",
        "another process can use this one's connection or pins",
        _DRAIN,
        impact="isolation",
        consequence="A process can map, release or disturb GPU memory that is not its own",
    )
    CONNECTION_SURVIVES_EXEC = Spec(
        "connection-survives-exec",
        "error",
        "the connection to gdrdrv is not closed on exec",
        f"{_NEW_LIBRARY}\n{_REPORT}",
        impact="leak",
        consequence="A program that a job starts keeps the job's pins, and their GPU memory, after the job has ended",
    )
    HANDLES_COLLIDE = Spec(
        "handles-collide",
        "error",
        "gdrdrv confuses one pin with another",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="data",
        consequence="A job with several pins can map the wrong memory, or lose a mapping that it is using",
    )
    WRONG_PAGES = Spec(
        "wrong-pages",
        "error",
        "a mapping does not show the memory that was pinned",
        f"# Keep jobs off GDRCopy on this node.\n{_NEW_BOTH}\n{_REPORT}",
        impact="data",
        consequence="Jobs read the wrong data and overwrite other memory, and no call fails",
    )
    MAPPING_LOST = Spec(
        "mapping-lost",
        "error",
        "a mapping stops working while it is in use",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="data",
        consequence="A job dies of SIGBUS or SIGSEGV, or reads the wrong data, after an unrelated call",
    )
    WRONG_DATA = Spec(
        "wrong-data",
        "error",
        "data is lost or changed on its way to or from the GPU",
        "# Keep jobs off GDRCopy on this node. Look at the PCIe path, then reinstall GDRCopy from a release:\n"
        "sudo lspci -vvv -d 10de: | grep -E 'LnkSta|UESta|CESta'",
        impact="data",
        consequence="Jobs compute with wrong data, and no call fails",
    )
    COPY_ROUTINE_BUG = Spec(
        "copy-routine-bug",
        "error",
        "libgdrapi's copy routines give wrong bytes or crash",
        f"{LOGGING}  # names the routine\n# Keep jobs off GDRCopy here until another release of libgdrapi passes.",
        impact="data",
        consequence="Messages of some sizes or alignments arrive corrupted, or crash the job",
        reference=f"{ISSUES}/18",
    )
    CUDA_COPY_WRONG = Spec(
        "cuda-copy-wrong",
        "error",
        "cuMemcpy itself gives wrong bytes",
        f"# Drain the node: this is not GDRCopy's fault.\n{_CHECK_CUDA}",
        impact="data",
        consequence="Every CUDA job on this GPU can compute with wrong data",
    )
    IMPORT_BROKEN = Spec(
        "import-broken",
        "error",
        "GPU memory that two processes share does not hold the same data for both",
        f"# Drain the node: this is not GDRCopy's fault.\n{_CHECK_CUDA}",
        impact="data",
        consequence="Ranks that share buffers through VMM handles exchange wrong data",
    )
    PINS_LEAK = Spec(
        "pins-leak",
        "error",
        "pins, or the GPU memory under them, do not come back after their release",
        f"{_NEW_BOTH}\n# Reboot to get back what has leaked.\n{_REPORT}",
        impact="leak",
        consequence="The GPU loses memory and BAR1 with each job, until allocations or pins fail",
    )
    NOT_RELEASED = Spec(
        "not-released",
        "error",
        "libgdrapi leaks fds, address space or heap memory",
        f"{_NEW_LIBRARY}\n{_REPORT}",
        impact="leak",
        consequence="A long job that keeps registering memory runs into its limits",
    )
    BAD_REQUEST_ACCEPTED = Spec(
        "bad-request-accepted",
        "error",
        "a request that must be refused is accepted",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="API",
        consequence="A program gets no error, and so does not fall back; it goes on with an invalid pin or mapping",
    )
    WRONG_ERROR = Spec(
        "wrong-error",
        "error",
        "an invalid request is refused with the wrong error",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="API",
        consequence="A program that acts on the error takes the wrong path",
    )
    WRONG_PIN_INFO = Spec(
        "wrong-pin-info",
        "error",
        "a pin's info or callback flag is wrong",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="API",
        consequence="Programs that find offsets or stale pins by these calls use the wrong memory",
    )
    WRONG_MAPPING_TYPE = Spec(
        "wrong-mapping-type",
        "error",
        "a mapping has another type than it should",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="speed",
        consequence="Copies are many times slower, or are not ordered as the program expects",
    )
    WRONG_MAPPING_SIZE = Spec(
        "wrong-mapping-size",
        "error",
        "a mapping has another length or protection than was asked for",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="API",
        consequence="A program's unmap leaves pages behind, or takes pages that are not the mapping's",
    )
    WRONG_SELF_DESCRIPTION = Spec(
        "wrong-self-description",
        "error",
        "GDRCopy's version, attributes or functions are not what it says",
        f"{_NEW_BOTH}\n{_REPORT}",
        impact="API",
        consequence="Programs that choose their calls by these take a path that does not work here",
    )
    SIDE_EFFECT = Spec(
        "side-effect",
        "error",
        "a call changes something in the process that it should leave alone",
        f"{_NEW_LIBRARY}\n{_REPORT}",
        impact="API",
        consequence="A job can misbehave far from the call that caused it",
    )
    CUDA_MEMORY_API = Spec(
        "cuda-memory-api",
        "error",
        "CUDA describes or exports memory wrongly",
        "# Reinstall the NVIDIA driver, and check that its libcuda is the one in use:\nldconfig -p | grep libcuda",
        impact="API",
        consequence="UCX and others mistake the kind of a buffer, reuse a stale pin, or cannot register it",
    )
    SCATTERED_PAGES = Spec(
        "scattered-pages",
        "error",
        "large or overlapping ranges cannot be mapped",
        UPGRADE.replace("2.4.4", "2.5"),
        impact="API",
        consequence="A job fails to register some of its buffers, with EAGAIN from gdr_map",
        reference=f"{ISSUES}/240",
    )
    THREAD_CHECK = Spec(
        "thread-check",
        "error",
        "a connection cannot be used from a second thread",
        UPGRADE,
        impact="API",
        consequence="A program with a progress thread fails to register its buffers",
        reference=f"{ISSUES}/224",
    )
    CALL_FAILED = Spec(
        "call-failed",
        "error",
        "a valid GDRCopy call fails",
        f"{LOGGING}; {KERNEL_LOG}\n{_NEW_BOTH}",
        impact="API",
        consequence="A job that makes the same call fails, or falls back to slower copies",
    )
    CUDA_CALL_FAILED = Spec(
        "cuda-call-failed",
        "error",
        "a valid CUDA call fails",
        _CHECK_CUDA,
        impact="API",
        consequence="A job that makes the same call fails",
    )
    CASE_CRASHED = Spec(
        "case-crashed",
        "error",
        "a process crashed during a case",
        f"{LOGGING} -v; {KERNEL_LOG}\n{_NEW_BOTH}",
        impact="API",
        consequence="A job that makes the same calls can crash too",
    )
    CASE_HUNG = Spec(
        "case-hung",
        "error",
        "a case did not finish in time",
        f"{KERNEL_LOG}\npytest -p gdrcopy --lf -v --gdr-timeout=600  # tells a slow node from a hang",
        impact="API",
        consequence="A job that makes the same calls can hang too",
    )
    CASE_FAILED = Spec(
        "case-failed",
        "error",
        "a case failed for a reason that we cannot name",
        "pytest -p gdrcopy --lf -v  # shows the traceback; send it to pytest-gdrcopy's maintainers",
        impact="API",
        consequence="What the case claims has not been shown to hold on this node",
    )
    MISUSE = Spec(
        "misuse",
        "info",
        "a test gave GDRCopy memory that it cannot pin or map",
        "# Use memory from cuMemAlloc, or VMM with gpuDirectRDMACapable, from a 64 KiB boundary.",
    )


def remedy_on_dmabuf(code: Code) -> str | None:
    """Where the usual remedy reinstalls gdrdrv, which that backend does not use."""
    instead = "# Reinstall libgdrapi from a release, and if that does not help, the NVIDIA driver."
    return code.spec.remedy.replace(_NEW_BOTH, instead) if _NEW_BOTH in code.spec.remedy else None
