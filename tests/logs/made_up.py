"""Logs in the layouts of upstream's tools, with made-up figures, and a way to import them."""

import argparse
import json
from pathlib import Path
from typing import Any

from pytest_gdrcopy.reports.cli import import_logs as importing

GPUS = "GPU id:0; name: Test GPU; Bus id: 0000:1B:00\nGPU id:1; name: Test GPU; Bus id: 0001:c3:00\n"
MAPPING = "map_d_ptr: 0x7f0000100000\ninfo.mapped_size: 65536\ninfo.wc_mapping: 1\npage offset: 0\n"
END = "unmapping buffer\nunpinning buffer\nclosing gdrdrv\n"


def start(gpu: int = 0, allocator: str = "cuMemAlloc") -> str:
    return f"{GPUS}selecting device {gpu}\ngpu alloc fn: {allocator}\n"


def transfer(size: int, write: str, read: str, offset: int = 0) -> str:
    return (
        f"writing test, size={size} offset={offset} num_iters=2000\nwrite BW: {write}MB/s\n"
        f"reading test, size={size} offset={offset} num_iters=50\nread BW: {read}MB/s\n"
    )


def copybw(write: str = "10000", read: str = "512.5", gpu: int = 0) -> str:
    return start(gpu) + MAPPING + transfer(1048576, write, read) + END


def table(name: str, times: list[float], medians: bool) -> str:
    header = "Median Time(us) \t Min. Time(us)" if medians else "Avg.Time(us)"
    rows = (
        f"{name} \t {1 << n:8} \t {time:11.4f}" + (f" \t {time / 2:11.4f}" if medians else "")
        for n, time in enumerate(times)
    )
    return "\n".join(["", f"{name} num iters for each size: 400", f"Test \t\t Size(B) \t {header}", *rows, ""])


def copylat(medians: bool = True, cumemcpy: bool = False, cold: str = "no") -> str:
    baseline = table("cuMemcpy_H2D", [5, 6, 7], medians) + table("cuMemcpy_D2H", [8, 9, 10], medians)
    return (
        f"{start(1, 'cuMemCreate')}allocated size: 4\n{baseline if cumemcpy else ''}{MAPPING}"
        f"use cold cache: {cold}\n{table('gdr_copy_to_mapping', [0.125, 0.25, 0.5], medians)}"
        f"{table('gdr_copy_from_mapping', [1.5, 2.5, 3.5], medians)}{END}"
    )


def api_block(size: int, pin: float) -> str:
    return (
        "Size(B)\tpin.Time(us)\tmap.Time(us)\tget_info.Time(us)\tunmap.Time(us)\tunpin.Time(us)\n"
        f"{size}\t{pin:f}\t7.000000\t0.500000\t6.250000\t90.000000\n"
        f"Histogram of gdr_pin_buffer latency for {size} bytes\n[200.000000\t-\t400.000000]\t97\n\n"
    )


def pplat(body: str, time: str) -> str:
    return f"{start()}{body}\nRound-trip latency per iteration is {time} us\nclosing gdrdrv\n"


APIPERF = (
    f"{GPUS}selecting device 0\nallocated size: 131072\n"
    f"{api_block(65536, 210.5)}{api_block(131072, 230.25)}closing gdrdrv\n"
)
APIPERF_MEDIANS = (
    f"{GPUS}selecting device 0\nallocated size: 65536\n"
    "Stat\tSize(B)\tpin.Time(us)\tmap.Time(us)\tget_info.Time(us)\tunmap.Time(us)\tunpin.Time(us)\n"
    "median\t65536\t60.000000\t5.000000\t0.300000\t6.000000\t40.000000\n"
    "min\t65536\t50.000000\t4.000000\t0.200000\t5.000000\t35.000000\nclosing gdrdrv\n"
)
PPLAT = pplat(
    "Benchmark mode: CPU produces and GPU consumes\nRunning 300 iterations with flag size 4 bytes.",
    "(min) 1.5, (median) 1.75",
)
SANITY = "Total: 5, Passed: 3, Failed: 0, Waived: 2\n\nList of waived tests:\n    first_test\n    second_test\n"
SANITY_FAILED = (
    "CUDA error: CUDA_ERROR_INVALID_VALUE\n"
    'Assertion "(a) == (b)" failed at sanity.cpp:10\n'
    "Total: 3, Passed: 2, Failed: 1, Waived: 0\n\nList of failed tests:\n    broken_test\n"
    "Error: Encountered an error or a test failure with status=1\n"
)
SANITY_VERBOSE = (
    "&&&& RUNNING first_test\nsome chatter\n&&&& PASSED first_test\n"
    "&&&& RUNNING second_test\nno such feature here\n&&&& WAIVED second_test\n"
    "Total: 2, Passed: 1, Failed: 0, Waived: 1\n\nList of waived tests:\n    second_test\n"
)
SANITY_CHECK = "Running suite(s): Sanity\n100%: Checks: 4, Failures: 0, Errors: 0\n"
CLEAN = {
    "copybw": copybw(),
    "copylat": copylat(cumemcpy=True),
    "copylat-means": copylat(medians=False),
    "apiperf": APIPERF,
    "apiperf-medians": APIPERF_MEDIANS,
    "pplat": PPLAT,
    "sanity": SANITY,
    "sanity-verbose": SANITY_VERBOSE,
    "sanity-check": SANITY_CHECK,
}


def run_import(*arguments: object) -> int:
    parser = argparse.ArgumentParser()
    importing.add_arguments(parser)
    return importing.run(parser.parse_args(list(map(str, arguments))))


def imported(folder: Path, log: str | bytes, *options: str) -> Any:
    """The report made of this log, with the command's exit status added as `status`."""
    path, output = folder / "run.log", folder / "report.json"
    path.write_bytes(log.encode() if isinstance(log, str) else log)
    status = run_import(path, "-o", output, *options)
    return json.loads(output.read_text()) | {"status": status}


def substance(report: Any) -> Any:
    """What a report says, without the line numbers, which prompts and blank lines shift."""
    cases = [(case["node"], case["id"], case["outcome"]) for case in report["cases"]]
    findings = [finding["code"] for finding in report["findings"]]
    node = report["node"] | {"hostname": None}  # only a label tells it
    return report["verdict"], node, report["other_nodes"], report["measurements"], cases, findings


def times(report: Any) -> dict[tuple[str, int], float]:
    return {(row["name"], row["size"]): row["median_ns"] for row in report["measurements"]}


def outcomes(report: Any) -> dict[str, str]:
    return {case["id"].partition("::")[2]: case["outcome"] for case in report["cases"]}
