import json
import subprocess

import pytest

from pytest_gdrcopy.reports.cli.main import main
from pytest_gdrcopy.results.codes import CODES
from pytest_gdrcopy.results.facts import DriverFacts
from pytest_gdrcopy.results.releases import defects_of

from ..running import BIN, run, run_suite


def doctor(folder, *arguments):
    result = run(folder, BIN / "pytest-gdrcopy", "doctor", "--json", *arguments)
    return result.status, json.loads(result.output)


def codes(account):
    return {finding["code"] for finding in account["findings"]}


@pytest.mark.parametrize(
    ("flavor", "expected"),
    [
        ("dmabuf", {"dmabuf-fallback", "libgdrapi-dmabuf-calls"}),
        ("skewed", {"version-skew", "attribute-unreliable", "gdrdrv-handle-lookup"}),
        ("busy", {"small-bar1", "gpu-shared"}),
        ("worn", {"flavor-mismatch", "pcie-link-narrow"}),
    ],
)
def test_what_is_only_a_warning(tmp_path, flavor, expected):
    status, account = doctor(tmp_path, f"--sim={flavor}")
    assert (status, account["verdict"], account["simulated"]) == (0, "pass", True)
    assert codes(account) >= expected


def test_it_says_what_it_could_not_read(tmp_path):
    _, account = doctor(tmp_path, "--sim=container")
    (gpu,) = account["node"]["gpus"]
    assert gpu["vbios"] is gpu["pcie_link"] is gpu["iommu"] is account["node"]["driver"]["release"] is None
    assert all(
        word in " ".join(account["node"]["unread"]) for word in ("NVML", "BIOS", "PCIe link", "Xid", "patch level")
    )


def test_gpus_are_joined_by_address_and_not_by_index(tmp_path):
    _, account = doctor(tmp_path, "--sim=two-sockets", "--gpu=1")
    assert [(gpu["serial"], gpu["numa_node"]) for gpu in account["node"]["gpus"]] == [("SIM0000001", 1)]


def test_a_degraded_domain_is_fine_if_this_node_is_ready(tmp_path):
    status, account = doctor(tmp_path, "--sim=fabric", "--imex-domain")
    assert (status, account["node"]["imex"]["domain"], account["node"]["imex"]["daemon"]) == (0, "DEGRADED", "READY")


def test_a_run_has_the_doctors_findings_and_the_errors_that_appear(tmp_path):
    _, account = doctor(tmp_path, "--sim=worn")
    result = run_suite(tmp_path, "--gdr-sim=worn", "--gdr-level=quick")
    assert set(result.codes()) == codes(account) | {"hardware-errors"}
    (errors,) = (finding for finding in result.report["findings"] if finding["code"] == "hardware-errors")
    assert "pcie-replay rose" in errors["evidence"] and "xid rose" in errors["evidence"]


def test_the_account_for_people(tmp_path):
    result = run(tmp_path, BIN / "pytest-gdrcopy", "doctor", "--sim=persistent", "--fault=device-node-stale")
    assert result.status == 1
    assert all(text in result.output for text in ("SIMULATED", "major 506, which is nvidia-uvm's", "mknod", "VBIOS"))


def test_a_wrong_option(capsys):
    assert main(["doctor", "--backend=cuda"]) == 2
    assert "auto, gdrdrv, dmabuf, all" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("version", "release", "expected"),
    [
        ("2.3", "2.3.1", "use-after-free unrounded-pin shared-handle"),
        ("2.4", "2.4.0", "use-after-free unrounded-pin"),
        ("2.4", "2.4.1", "use-after-free unrounded-pin pin-leak"),
        ("2.4", "2.4.3", "use-after-free pin-leak"),
        ("2.4", "2.4.4", ""),
        ("2.4", None, "use-after-free pin-leak"),
        ("2.5", None, ""),
    ],
)
def test_the_defects_of_each_release(version, release, expected):
    found = defects_of(DriverFacts(version=version, release=release))
    assert found == [f"gdrdrv-{name}" for name in [*expected.split(), "handle-lookup"]]


def test_every_remedy_can_be_pasted_into_a_shell():
    for code, entry in CODES.items():
        assert subprocess.run(["sh", "-n"], input=entry.spec.remedy, text=True).returncode == 0, code


def test_it_works_with_no_proc_at_all(tmp_path):
    def without_proc(command):
        return run(tmp_path, "unshare", "-rm", "sh", "-c", f"mount -t tmpfs none /proc && {command}")

    if without_proc("true").status:
        pytest.skip("needs a mount namespace")
    doctor, suite = without_proc("pytest-gdrcopy doctor"), without_proc("pytest -p gdrcopy")
    assert "not read: CPU: /proc/cpuinfo" in doctor.output and "probe-failed" not in doctor.output, doctor
    assert suite.status == 4 and "need /proc/self" in suite.output, suite


def test_a_backend_that_is_left_out_of_all_is_named(tmp_path):
    status, account = doctor(tmp_path, "--sim=persistent", "--backend=all")
    assert status == 0 and "dmabuf-untested" in codes(account)
