"""CPU time and peak memory of `import` and `explain` on logs at the size limit. Target: 5 s and 200 MiB.

usage: python benchmarks/logs.py [KIND...]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

LIMIT = 16 << 20
MOST_SECONDS, MOST_MIB = 5, 200
PASSED = "Total: 20, Passed: 20, Failed: 0, Waived: 0\n"
START = "GPU id:0; name: Example GPU; Bus id: 0000:1b:00\nselecting device 0\n"
CHATTER = "buffer size: 65536\nMapping bar1\nWriting 7 into buf_ptr[0]\nCalling gpuMemFree\nUnmapping bar1\n" * 4


def copybw(number: int) -> str:
    figures = "".join(
        f"{way}ing test, size=131072 offset=0 num_iters=100\n{name} BW: {9000 + number / 100}MB/s\n"
        for way, name in (("writ", "write"), ("read", "read"))
    )
    settings = f"gpu alloc fn: cuMemAlloc\ndevice ptr: {number:012x}\ninfo.wc_mapping: 1\n" + "info.mapped: 1\n" * 16
    return f"{START}{settings}{figures}closing gdrdrv\n"


def copylat(number: int) -> str:
    names = "gdr_copy_to_mapping", "gdr_copy_from_mapping"
    rows = "".join(f"{name} \t {1 << n:8} \t {n + 1:11.4f} \t {n + 0.5:11.4f}\n" for name in names for n in range(25))
    return f"{START}{rows}closing gdrdrv\n"


def verbose_sanity(number: int) -> str:
    tests = "".join(
        f"&&&& RUNNING a_test_with_a_long_name_{n}\n{CHATTER}&&&& PASSED a_test_with_a_long_name_{n}\n"
        for n in range(20)
    )
    return tests + PASSED


def labelled(text: str, number: int) -> str:
    return "".join(f"2026-01-02T03:04:05.{number:06}Z gpu{number % 999}: {line}\n" for line in text.splitlines())


# Each gives the nth piece of a log.
KINDS: dict[str, Callable[[int], str]] = {
    "job-output": lambda n: (
        f"\x1b[32m[2026-01-02 03:04:05,{n % 999:03}]\x1b[0m step {n} loss=0.{n} \u2705 \U0001f680\r\n"
    ),
    "short-lines": lambda n: "y\n" * 1000,
    "numbers": lambda n: f"{n}\n",
    "one-line": lambda n: 'Assertion "ab\t' * 1000,
    "errors": lambda n: f'Assertion "x" failed at a.cpp:{n}\n',
    "explain-ucx-errors": lambda n: f"[{n}.5] [n1:7:0] UCX  ERROR gdr_pin_buffer failed. length :{n} ret:22\n",
    "copybw": copybw,
    "copybw-by-pdsh": lambda n: labelled(copybw(n), n),
    "copylat-at-the-row-limit": lambda n: copylat(n) if n < 1950 else "x" * 99 + "\n",
    "copylat-over-it": copylat,
    "verbose-sanity": verbose_sanity,
    "sanity-at-the-row-limit": lambda n: PASSED if n < 4700 else "x" * 99 + "\n",
}


def write_log(path: Path, piece: Callable[[int], str]) -> None:
    with path.open("wb") as file:
        size = file.write(PASSED.encode())
        for number in range(LIMIT):
            if size + len(data := piece(number).encode()) > LIMIT:
                break
            size += file.write(data)


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "run.log")
        for kind in sys.argv[1:] or KINDS:
            write_log(log, KINDS[kind])
            arguments = (
                ["explain", "--sim=persistent"] if kind.startswith("explain") else ["import", f"-o{folder}/out.json"]
            )
            command = [Path(sys.executable).with_name("pytest-gdrcopy"), *arguments, log]
            child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, used = os.wait4(child.pid, 0)
            seconds, mib = used.ru_utime + used.ru_stime, used.ru_maxrss >> 10
            missed |= seconds > MOST_SECONDS or mib > MOST_MIB
            print(f"{kind:26} {seconds:5.1f} s {mib:5} MiB   exit {os.waitstatus_to_exitcode(status)}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
