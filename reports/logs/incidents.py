"""Lines that tell of trouble: a tool's own failure, a crash, or a launcher that lost a process or a host."""

import re

from .patterns import any_of

_TOOLS = "sanity", "copybw", "copylat", "apiperf", "pplat"
_CANNOT_START = (
    "error while loading|symbol lookup error|(?:command )?not found|No such file|Permission denied|cannot execute"
)
_STOPPING_SIGNAL = r"(?:1|2|9|15)\b"

# All are searched for anywhere in a line, so that no prefix can hide them.
_FAILURES = (
    r'" failed at \S+:[0-9]',
    "CUDA error: (?:CUDA_|cuda)",
    "gdr_open error",
    "ERROR: TIMEOUT",
    "word content expected",  # copybw found wrong data, and went on
    "check error: [0-9]+ different",
    "Error: Encountered (?:an error or a test failure|unknown test)",
    "pp_kernel launch failed",
    *(f"{tool}['\u2019\"]?: (?:{_CANNOT_START})" for tool in _TOOLS),
)
_LOST_HOSTS = (
    "ssh: (?:connect to host|Could not resolve)",
    r"Permission denied \(",
    "Host key verification failed",
    r"Connection (?:to \S+ closed by remote|timed out during)",
    "connect: timed out",
    "UNREACHABLE!",
    "xited with (?:exit|error) code 255",
)
# Any program could have caused the next two kinds.
_INTERRUPTIONS = (
    "Killed(?= |$)",
    "Terminated(?= |$)",
    "oom[-_]kill",
    "CANCELLED AT",
    "command timeout",
    "killed by signal",
    "terminated (?:by signal|with exit code (?:124|130|137|143))",
    f"xited (?:on signal {_STOPPING_SIGNAL}|with exit code (?:124|130|137|143))",
    f"KILLED BY SIGNAL: {_STOPPING_SIGNAL}",
    r"\[FAILURE\]",
    "srun: (?:Job step aborted|error: (?:Unable to|Node failure|Task launch|Application launch))",
)
_CRASHES = (
    "Segmentation fault",
    "Bus error",
    "Illegal instruction",
    "Floating point exception",
    r"\(core dumped\)",
    "Aborted$",
    "KILLED BY SIGNAL",
    "xited (?:on signal [0-9]|with exit code [1-9]|with non-zero status)",
    "terminated with exit code [1-9]",
)
_ALL = *_FAILURES, *_LOST_HOSTS, *_INTERRUPTIONS, *_CRASHES
FAILURE, UNREACHABLE = any_of(*_FAILURES), any_of(*_LOST_HOSTS)
INTERRUPTION, ANY = any_of(*_INTERRUPTIONS), any_of(*_ALL)
SIGNS = *_ALL, *_TOOLS, r"\$ ", r"\+ ", r"#(?<![ \n]#) "  # and the command lines, which tell whose trouble it is

# `$ `, `user@host:~$ `, `[root@host ~]# `, `(venv) user@host:~$ `, or the `+ ` of `set -x`.
PROMPT = re.compile(r"(?:\([^ )]+\) )?(?:\$|\++|\[[^\]@]+@[^\]]+\][$#]|[^\s@]+@\S+ ?[$#]) (.+)")
NAMES_A_TOOL = re.compile(rf"(?:gdrcopy_|[ /]|^)(?:{'|'.join(_TOOLS)})(?![\w.-])")
_NAMED_HOST = re.compile(r"(?:pdsh@\S+|clush): (\S+): |(\S+): ssh: ")
_SHELLS_REPORT = re.compile(r"line [0-9]+: [0-9]+ [A-Z][a-z]+(?: fault| error| instruction)?(?: \(core dumped\))? (.+)")
_HIDES_ITS_PROGRAM = re.compile(r"\$|\.(?:sh|sbatch|slurm)\b|\b(?:sbatch|cat|tail|logs|make)\b")


def host_named_in(text: str) -> str | None:
    match = _NAMED_HOST.match(text)
    return match[1] or match[2] if match else None


def command_named_in(text: str) -> str | None:
    """When a script's command dies, bash repeats it."""
    match = _SHELLS_REPORT.search(text)
    return match[1] if match and match[1] != "(core dumped)" else None


def is_another_program(command: str) -> bool:
    return not (NAMES_A_TOOL.search(command) or _HIDES_ITS_PROGRAM.search(command))
