"""A stand-in for a process that is stuck in the kernel: one that its parent cannot reap, even after SIGKILL."""

import ctypes
import os
import time

import psutil

_PR_SET_PTRACER, _PTRACE_SEIZE = 0x59616D61, 0x4206


def become_unreapable() -> None:
    """A dead process stays with its tracer, and this tracer lets go only when our parent ends."""
    libc, own, parent = ctypes.CDLL(None), os.getpid(), psutil.Process(os.getppid())
    libc.prctl(_PR_SET_PTRACER, ctypes.c_long(own))  # lets our own descendants trace us, and nobody else
    if os.fork():
        return
    os.setsid()
    os.closerange(0, 1024)
    if libc.ptrace(_PTRACE_SEIZE, own, None, None) == 0:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)
    os._exit(0)
