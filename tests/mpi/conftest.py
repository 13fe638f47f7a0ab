import importlib.util
import shutil

import pytest

from ..running import ENVIRONMENT, PYTEST, run

MPIEXEC = shutil.which("mpiexec", path=ENVIRONMENT["PATH"])
# Shared memory alone between the ranks, for MPICH and for Open MPI, whoever runs this on however many cores.
ON_THIS_MACHINE = {
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
RANK = *PYTEST, "-pno:xdist", "-pno:timeout", "--color=no", "--gdr-mpi", "--gdr-report=out", "--junitxml=junit.xml"


@pytest.fixture
def mpiexec(tmp_path):
    """Takes the options of all ranks, and then for each rank its own, or the number of ranks."""
    if not (MPIEXEC and importlib.util.find_spec("mpi4py")):
        pytest.skip("needs mpiexec and mpi4py: pip install mpich mpi4py")

    def launch(options, ranks=4, before=()):
        own = [[]] * ranks if isinstance(ranks, int) else ranks
        words = [word for extra in own for word in (":", "-n", "1", *before, *RANK, *options, *extra)]
        return run(tmp_path, MPIEXEC, *words[1:], **ON_THIS_MACHINE)

    return launch


def findings(result, *severities):
    wanted = severities or ("error", "inconclusive")
    return sorted((f["node"], f["code"], f["gpu"]) for f in result.report["findings"] if f["severity"] in wanted)


def evidence(result, code):
    return [f["evidence"] for f in result.report["findings"] if f["code"] == code]


def outcomes(result, name="test_rack"):
    """By node, the outcomes of the cases with `name` in their ID."""
    found = {}
    for case in result.report["cases"]:
        if name in case["id"]:
            found.setdefault(case["node"], set()).add(case["outcome"])
    return found
