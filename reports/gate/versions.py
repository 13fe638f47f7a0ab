"""Required versions. gdrdrv and libgdrapi tell only major.minor, which may not be enough to decide."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from pytest_gdrcopy.document import Node
from pytest_gdrcopy.units import version_key

from . import values
from .evidence import Evidence, Result, decided, failed

COMPONENTS = {"library": "libgdrapi", "gdrdrv": "gdrdrv", "nvidia_driver": "the NVIDIA driver", "cuda": "CUDA"}
# Built from one source, so a node cannot tell them apart, and either is as good as the other.
_SAME_MODULE = ("2.5.1", "2.5.2")


def specifiers(value: object) -> SpecifierSet:
    if isinstance(value, int | float):  # as a number, 12.10 would be 12.1
        raise ValueError('write a version in quotes, with a comparison, such as ">=2.5"')
    text = values.text(value)
    if re.fullmatch(r"[0-9.]+", text):
        raise ValueError(f'say how to compare: ">={text}" for that or newer, or "=={text}.*" for that series')
    try:
        wanted = SpecifierSet(text)
    except InvalidSpecifier:
        wanted = SpecifierSet()
    if not wanted:
        raise ValueError(f'{text!r} is not a range of versions, such as ">=2.5.1" or ">=570,<590"')
    return wanted


def judge_version(component: str, wanted: SpecifierSet, evidence: Evidence) -> Result:
    rule_id, name = f"policy::{component}", COMPONENTS[component]
    text, lacks_patch = _version_of(component, evidence.node)
    try:
        version = Version(text or "")
    except InvalidVersion:
        found = f"is {text!r}, which is not a version" if text else "could not be read"
        return decided(rule_id, False, f"the version of {name} {found}", str(wanted))
    if component == "gdrdrv" and text in _SAME_MODULE:
        holds = any(map(wanted.contains, _SAME_MODULE))
        return decided(rule_id, holds, f"gdrdrv is {' or '.join(_SAME_MODULE)}, which are alike", str(wanted))
    candidates = _patch_releases(version, wanted) if lacks_patch and len(version.release) == 2 else [version]
    answers = {wanted.contains(candidate, prereleases=True) for candidate in candidates}
    if len(answers) > 1:
        return failed(
            rule_id,
            f"{name} is {text}.x, and its patch level is unknown, so it cannot be shown to satisfy {wanted} "
            f'("=={text}.*" accepts any patch level)',
        )
    return decided(rule_id, answers == {True}, f"{name} is {text}", str(wanted))


def _version_of(component: str, node: Node) -> tuple[str | None, bool]:
    """The version, and whether two numbers in it leave the patch level open."""
    if component == "library":
        return (node["library"] or {}).get("version"), True
    if component == "gdrdrv":
        driver = node["driver"]
        if driver["loaded"] is False:  # a module on disk serves nobody
            return None, False
        return driver["release"] or driver["version"], not driver["release"]
    return node["cuda_version" if component == "cuda" else "nvidia_driver"], False


def _patch_releases(series: Version, wanted: SpecifierSet) -> list[Version]:
    """The releases of a series at which the answer could change."""
    named = [patch for specifier in wanted for patch in version_key(specifier.version)[2:3]]
    patches = {0, 1, *named, *(patch + 1 for patch in named)}
    return [Version(f"{series.major}.{series.minor}.{patch}") for patch in patches]
