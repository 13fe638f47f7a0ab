import argparse
import io
import sys

import pytest

from pytest_gdrcopy.reports.cli import explain as command
from pytest_gdrcopy.reports.explain import meanings as m
from pytest_gdrcopy.reports.explain.messages import MESSAGES
from pytest_gdrcopy.reports.explain.search import find_errors

from . import made_up

UCX_PIN = "[1.5] [n1:7:0] gdr_copy_md.c:140  UCX  ERROR gdr_pin_buffer failed. length :65536 ret:22"
OFI_OPEN = "n1:7:8 [0] NCCL WARN NET/OFI Failed to initialize GDRCopy: Failed to open gdr handle"
ABORT = "python: gdrapi.c:1526: gdr_driver_get_version: Assertion `g->fd > 0' failed."


@pytest.fixture
def explain(tmp_path, capsys):
    def run(log, *options):
        (tmp_path / "job.out").write_bytes(log.encode() if isinstance(log, str) else log)
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        assert command.run(parser.parse_args([str(tmp_path / "job.out"), *options] if log else options)) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("line", "program", "meaning", "errno"),
    [
        (UCX_PIN, "ucx", m.PIN, 22),
        ("UCX  ERROR GPU memory pin failed. length 65536 ret 524 pin_flags 1", "ucx", m.PIN, 524),
        ("UCX  ERROR gdr_map failed. length :131072 ret:11", "ucx", m.MAP, 11),
        ("UCX  WARN  transport 'gdr_copy' is not available, please use one or more of: tcp", "ucx", m.UNAVAILABLE, 0),
        (
            "app: symbol lookup error: /x/libuct_cuda_gdrcopy.so.0: undefined symbol: gdr_pin_buffer_v2",
            "ucx",
            m.OTHER_RELEASE,
            0,
        ),
        (
            "NCCL WARN Failed to open libgdrapi.so - libgdrapi.so: cannot open shared object file",
            "nccl",
            m.NO_LIBRARY,
            0,
        ),
        ("NCCL WARN gdr_pin_buffer(addr 7f00, size 65536) failed: 12", "nccl", m.PIN, 12),
        (
            "libfabric:7:<warn> gdr_pin_buffer failed! error: Invalid argument ptr: 0x7f00 len: 8",
            "libfabric",
            m.PIN,
            22,
        ),
        ("libfabric:7:<warn> gdr_map failed! error: Resource temporarily unavailable", "libfabric", m.MAP, 11),
        ("ibrc.cpp:516: non-zero status: 12 gdrcopy pin_buffer failed ", "nvshmem", m.PIN, 12),
        ("transport_gdr_common.cpp 73 GDRCopy open call failed, disabling GDRCopy.", "nvshmem", m.OPEN, 0),
        (OFI_OPEN, "aws-ofi-nccl", m.OPEN, 0),
        ("NCCL WARN NET/OFI gdr_pin_buffer failed: 22", "aws-ofi-nccl", m.PIN, 22),
        ("Error: failed to gdr pin buffer", "intel-mpi", m.PIN, 0),
        ("Assertion failed: internode.cu:497, condition: ibgda_get_state()->num_rc_per_pe >= 8", "DeepEP", m.IBGDA, 0),
        (ABORT, "libgdrapi", m.DMABUF_ABORT, 0),
        ("ERR:  error opening driver (errno=13/Permission denied)", "libgdrapi", m.OPEN, 13),
        (
            "[ 5.1] gdrdrv:__gdrdrv_pin_buffer:nvidia_p2p_get_pages(va=7f len=8) failed [ret = -12]",
            "the kernel",
            m.PIN,
            12,
        ),
        (
            "May  6 07:00:00 n1 kernel: gdrdrv: Unknown symbol nvidia_p2p_get_pages (err -2)",
            "the kernel",
            m.MODULE_REFUSED,
            0,
        ),
        ("[ 9.2] RIP: 0010:gdrdrv_vma_close+0x1a/0x60 [gdrdrv]", "the kernel", m.KERNEL_CRASH, 0),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_a_line_is_traced_to_its_program_and_meaning(tmp_path, line, program, meaning, errno):
    (tmp_path / "job.out").write_text(f"starting\n{line}\ndone\n")
    [error] = find_errors([tmp_path / "job.out"])
    assert (error.program, error.meaning, error.where[-2:]) == (program, m.with_errno(meaning, errno), ":2")


def test_every_pattern_starts_with_a_plain_character():
    assert [pattern for _, pattern, _ in MESSAGES if not pattern[0].isalpha() or pattern[1] in "?*+{"] == []


def test_a_cause_that_the_node_shows_comes_first_with_its_remedy(explain):
    lines = explain(f"{OFI_OPEN}\n" * 8, "--sim=2.5.2", "--fault=module-not-loaded").splitlines()

    start = next(number for number, line in enumerate(lines) if "job.out:1" in line)
    assert lines[start].endswith("from aws-ofi-nccl, and 7 more lines like it")
    assert lines[start + 3] == "  found here:  gdrdrv is not loaded [module-not-loaded]"
    assert any("modprobe gdrdrv" in line for line in lines)


def test_a_cause_is_ruled_out_only_where_it_could_be_checked(explain):
    healthy = explain(UCX_PIN, "--sim=persistent")
    assert "not here:    the GPU has no GPUDirect RDMA" in healthy
    assert "in the job?  the memory is managed" in healthy
    assert "This node shows none of the causes" in healthy

    login_node = explain(UCX_PIN, "--sim=persistent", "--fault=no-gpu")
    assert "not checked: the GPU has no GPUDirect RDMA" in login_node
    assert "[no-gpu]" in login_node


def test_the_librarys_abort_is_traced_to_the_installed_program(explain, tmp_path):
    made_up.nccl(tmp_path / "lib", "2.30.7")
    output = explain(ABORT, "--sim=dmabuf", f"--scan={tmp_path}/lib")
    assert "found here:  NCCL 2.30.7 will abort in gdr_driver_get_version" in output


def test_a_healthy_jobs_output_has_no_errors(explain):
    log = (
        "NCCL INFO GDRCOPY enabled library 2.5 driver 2.5\nNCCL INFO Channel 00 : 0 -> 8 via NET/IB/0/GDRDMA\n"
        "NCCL INFO ncclOsDlsym failed on gdr_pin_buffer_v2, ignoring\n"
        "gdrdrv: loading out-of-tree module taints kernel.\n"
    )
    assert explain(log).startswith("No GDRCopy errors were found in ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_standard_input_however_it_was_saved(explain, monkeypatch, encoding):
    log = f"d\xe9but\r\n\0\0\0\x1b[31m{UCX_PIN}\x1b[0m \x1bc\x07\r\n".encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log)))
    output = explain("", "--sim=persistent")

    assert "standard input:2: from UCX" in output
    assert r"ret:22 \x1bc\x07" in output
