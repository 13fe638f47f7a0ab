"""Starting NCCL, with a stand-in for its library."""

import pytest

from pytest_gdrcopy.node.consumers.nccl import try_nccl
from pytest_gdrcopy.node.consumers.scan import ConsumerScan
from pytest_gdrcopy.node.consumers.verdicts import consumer_rows
from pytest_gdrcopy.options.settings import Settings

from ..node.staging import examined
from . import made_up

LOG = 'fprintf(fopen(getenv("NCCL_DEBUG_FILE"), "w"), '


def nccl(folder, body):
    code = f"#include <stdio.h>\n#include <stdlib.h>\nint ncclGetUniqueId(void *id) {{ {body}; return 0; }}"
    return str(made_up.nccl(folder, "2.30.7", code=code))


@pytest.mark.parametrize(
    ("body", "flavor", "verdict", "said"),
    [
        (LOG + '"NCCL INFO GDRCOPY enabled library 2.6\\n")', "dmabuf", "works", "said: GDRCOPY enabled library 2.6"),
        ('fputs("last words\\n", stderr); abort()', "persistent", "fails", "was killed by SIGABRT: last words"),
        ("", "persistent", "fails", "did not use libgdrapi"),
    ],
    ids=["enabled", "aborts", "silent"],
)
def test_what_nccl_does_outranks_what_its_file_says(tmp_path, body, flavor, verdict, said):
    settings, node = Settings(consumers=frozenset(["nccl"]), scan=(nccl(tmp_path, body),)), examined(flavor).facts
    with ConsumerScan(settings, simulated=False) as scan:
        scan.finish(node)

    [row] = [row for row in consumer_rows(node, None, settings.consumers) if row.required]
    assert (row.verdict, row.basis) == (verdict, "run")
    assert said in row.detail


def test_the_jobs_variables_cannot_take_it_off_loopback(tmp_path, monkeypatch):
    for name in "NCCL_COMM_ID", "NCCL_SOCKET_IFNAME", "NCCL_OOB_NET_ENABLE":
        monkeypatch.setenv(name, "the job's")
    shown = 'getenv("NCCL_COMM_ID"), getenv("NCCL_SOCKET_IFNAME"), getenv("NCCL_OOB_NET_ENABLE") != 0'
    trial = try_nccl(nccl(tmp_path, f'{LOG}"GDRCOPY enabled library %s %s %d", {shown})'), "gdrdrv")
    assert trial.detail == "GDRCOPY enabled library 127.0.0.1:1 =lo 0"


def test_one_that_cannot_be_started_is_not_called_run(tmp_path):
    assert try_nccl(str(made_up.nccl(tmp_path, "2.30.7")), "gdrdrv") is None
