"""The requirements that cases declare. Each is decided from the probe's facts, never from the call under test."""

import re

from pytest_gdrcopy.base.errors import check_unsigned
from pytest_gdrcopy.base.units import format_size
from pytest_gdrcopy.case.markers import Requirement
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.results.codes.defects import DefectCode
from pytest_gdrcopy.results.fabric import BLOCKING, can_use_fabric
from pytest_gdrcopy.results.findings import Code
from pytest_gdrcopy.results.versions import at_least

GDRDRV = Requirement("the gdrdrv backend", lambda t: t.flavor.backend == "gdrdrv")
DMABUF = Requirement("the dma-buf backend", lambda t: t.flavor.backend == "dmabuf")
PERSISTENT_MAPPINGS = Requirement("persistent mappings", lambda t: t.flavor.mapping_mode == "persistent")
TRADITIONAL_MAPPINGS = Requirement("traditional mappings", lambda t: t.flavor.mapping_mode == "traditional")
COHERENT = Requirement("a coherent platform", lambda t: "coherent" in t.gpu.features)
NOT_COHERENT = Requirement("a PCIe platform", lambda t: "coherent" not in t.gpu.features)
CACHED_MAPPINGS = Requirement("a GPU that is mapped cached", lambda t: t.flavor.mapping_type == "cache")
WRITE_COMBINED = Requirement("write-combined mappings", lambda t: t.flavor.mapping_type == "wc")
X86 = Requirement("an x86-64 host", lambda t: t.node.architecture == "x86_64")
OWN_ROUTINES = Requirement(
    "write-combined mappings, and off x86-64 libgdrapi 2.6: elsewhere a copy is memcpy, and may have no store fence",
    lambda t: WRITE_COMBINED.holds(t) and (X86.holds(t) or t.library_at_least("2.6")),
)
OWN_ENDS = Requirement(
    "write-combined mappings and the routines of libgdrapi 2.6: elsewhere memcpy moves a copy's ends, in any order",
    lambda t: WRITE_COMBINED.holds(t) and t.library_at_least("2.6") and not _has_older_routines(t),
)
FORCE_PCIE = Requirement(
    "force-PCIe: the attribute, a coherent platform, compute capability 10 and no MIG",
    lambda t: (
        bool(t.flavor.claims_force_pcie)
        and COHERENT.holds(t)
        and at_least(t.gpu.compute_capability, "10")
        and not t.gpu.mig
    ),
)
PEER = Requirement("a second context, which exclusive compute mode forbids", lambda t: t.gpu.compute_mode == "default")
IDLE_GPU = Requirement("a GPU that no other process is using", lambda t: not t.gpu.other_processes)
PIN_COUNTER = Requirement(
    "gdrdrv's pin counter (2.5, dbg_enabled=1 and root)", lambda t: GDRDRV.holds(t) and t.node.driver.pin_counter
)
FABRIC = Requirement(
    "a multi-node NVLink fabric with an IMEX channel, or a policy that asks for one",
    lambda t: can_use_fabric(t.node, t.gpu) or (t.settings.fabric_required and _has_fabric_handles(t)),
    blocked_by=BLOCKING,
)
UNSAFE_ALLOWED = Requirement("--gdr-allow-unsafe", lambda t: t.settings.allow_unsafe)
_IMPLIED_BY = {"SSE": ["SSE4_1"], "AVX": ["AVX2"], "NEON": ["ST64B"], "LS64": ["ST64B"]}


def _has_fabric_handles(target: Target) -> bool:
    return target.node.imex is not None and "fabric-handles" in target.gpu.features


def _has_older_routines(target: Target) -> bool:
    """They give every write to the AVX routine, which passes one that is narrower than its stores on to memcpy."""
    return target.node.library is not None and target.node.library.routines.get("write 16") == "AVX"


def _check_version(version: str) -> None:
    if not (isinstance(version, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)*", version)):
        raise ValueError(f"give the least version as text such as '2.5', not {version!r}")


def library(version: str) -> Requirement:
    _check_version(version)
    return Requirement(f"libgdrapi {version}", lambda t: t.library_at_least(version))


def driver(version: str) -> Requirement:
    _check_version(version)
    return Requirement(f"gdrdrv {version}", lambda t: t.driver_at_least(version))


def routine(name: str) -> Requirement:
    """A library without this routine silently uses a narrower one, and its log names only the widest it has."""

    def is_there(target: Target) -> bool:
        chosen = set(target.node.library.routines.values() if target.node.library else ())
        return bool(chosen & {name, *_IMPLIED_BY.get(name, ())})

    return Requirement(f"the library's {name} routine", is_there)


def feature(name: str) -> Requirement:
    return Requirement(f"a GPU with the feature '{name}'", lambda t: name in t.gpu.features)


def room(size: int) -> Requirement:
    check_unsigned(63, size=size)
    return Requirement(f"{format_size(size)} to spare, of GPU memory and of BAR1", lambda t: t.room >= size)


def _without(code: Code, *, harmful: bool = False) -> Requirement:
    return Requirement(
        f"a release without the defect [{code}]" + (", or --gdr-allow-unsafe" if harmful else ""),
        lambda t: code not in t.flavor.defects or (harmful and t.settings.allow_unsafe),
    )


RELEASE_WHILE_MAPPED = _without(DefectCode.USE_AFTER_FREE, harmful=True)
FOREIGN_CLOSE = _without(DefectCode.PIN_LEAK, harmful=True)
PRIVATE_MAPPINGS = _without(DefectCode.INHERITED_ON_FORK, harmful=True)  # a child's exit can stop a revocation
ANY_LENGTH = _without(DefectCode.UNROUNDED_PIN)
SMALL_PINS = _without(DefectCode.SHARED_HANDLE)
OLD_CALLS = _without(DefectCode.DMABUF_CALLS)
