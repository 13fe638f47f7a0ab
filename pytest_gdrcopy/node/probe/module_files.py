"""Whether gdrdrv is installed for the running kernel, and why it was not built or not loaded."""

import contextlib
import re
import subprocess

from pytest_gdrcopy.results.facts import DriverFacts, LoadError, NodeFacts
from pytest_gdrcopy.results.versions import numbers

from .reader import Reader

_DKMS = "/var/lib/dkms/gdrdrv"
_LOADED = re.compile(r"gdrdrv:\w+:(?:loading gdrdrv version \S+ built for (\w+)|device registered)")
# One refusal prints several of these; the first in this table is its cause.
_REFUSALS = {
    LoadError.SYMBOL_VERSION: r"gdrdrv: (disagrees about version of|no symbol version for)( symbol)? nvidia_",
    LoadError.OTHER_KERNEL: r"gdrdrv: (disagrees about version of symbol|version magic)",
    LoadError.GPL_SYMBOLS: r"gdrdrv: module using GPL-only symbols",
    LoadError.UNKNOWN_SYMBOL: r"gdrdrv: Unknown symbol",
    LoadError.SIGNATURE: r"Loading of (unsigned module|module with .*) is rejected|Lockdown: .* unsigned module",
}


def read_module_files(reader: Reader, node: NodeFacts) -> None:
    driver, modules = node.driver, f"/lib/modules/{node.kernel}"
    index = reader.text(f"{modules}/modules.dep", None if driver.loaded else "installed modules")
    driver.on_disk = None if index is None else "/gdrdrv.ko" in index
    versions = [name for name in reader.names(_DKMS) or [] if re.fullmatch(r"[0-9][\w.+-]*", name)]
    driver.dkms_version = max(versions, key=numbers, default=None)
    if driver.loaded:
        driver.built_for = driver.built_for or _flavor_in_the_log(reader)
    elif driver.loaded is False:
        node.setup.signed_modules_only = _signed_modules_only(reader)
        if index is not None:
            node.setup.kernel_headers = reader.text(f"{modules}/build/Makefile") is not None
        if driver.on_disk is False:
            driver.dkms_error = _dkms_error(reader, node)
        else:
            _read_refusal(reader, driver, node.setup.signed_modules_only)


def _flavor_in_the_log(reader: Reader) -> str | None:
    """Before 2.5 there is no other place that tells it."""
    flavors = [match[1] for _, line in reader.kernel_log or [] if (match := _LOADED.search(line)) and match[1]]
    return flavors[-1].replace("opensource", "open") if flavors else None


def _read_refusal(reader: Reader, driver: DriverFacts, signed_only: bool | None) -> None:
    lines = [line for _, line in reader.kernel_log or []]
    last_load = max((at for at, line in enumerate(lines) if _LOADED.search(line)), default=-1)
    for error, pattern in _REFUSALS.items():
        refusals = [line for line in lines[last_load + 1 :] if re.search(pattern, line)]
        # The kernel does not name the module whose signature it rejects.
        if refusals and (error is not LoadError.SIGNATURE or (signed_only and last_load < 0)):
            driver.load_error, driver.log = error, refusals[-1][:200]
            return
    if signed_only:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            signer = reader.host.run(["/sbin/modinfo", "-F", "signer", "gdrdrv"], 5)
            if signer.returncode == 0 and not signer.stdout.strip():
                driver.load_error = LoadError.SIGNATURE


def _signed_modules_only(reader: Reader) -> bool | None:
    enforced = reader.text("/sys/module/module/parameters/sig_enforce")
    lockdown = reader.text("/sys/kernel/security/lockdown")
    if enforced is None and lockdown is None:
        return None
    return enforced == "Y" or bool(lockdown and "[none]" not in lockdown)


def _dkms_error(reader: Reader, node: NodeFacts) -> str | None:
    log = reader.text(f"{_DKMS}/{node.driver.dkms_version}/build/make.log") or ""
    if f"{node.kernel}" not in log.partition("\n")[0]:  # its first line names the kernel
        return None
    error = re.search(r"(?m)^.*(\berror:|\bERROR:|\*\*\*).*", log)
    return error and error[0].strip()[-200:]
