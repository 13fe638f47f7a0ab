"""Which release of gdrdrv is loaded, and what is known to be wrong with it."""

from pytest_gdrcopy.results.codes.defects import DefectCode

from .facts import DriverFacts
from .versions import at_least

# The driver reports only major.minor; the hash of its source gives the patch level.
RELEASES = {
    "2F7FB471BD3988A5F957F84": "2.3.1",
    "A60CF16DA3F8E7AC5C20B19": "2.4.0",
    "E4B7D2405354BC04A7D4A6C": "2.4.1",
    "FD79030ECD657FF7073C9CA": "2.4.2",
    "7619833F9454791E8383658": "2.4.3",
    "F2DBE6E473C1D4B11F44366": "2.4.4",
    "FF77B9A7ADCF5A66817670F": "2.5.0",
    "628A1EE2623290E9768AEB0": "2.5.1",  # 2.5.2 changed only the build, and so has the same hash
    "C04BF558FD80E7BA6AC3F64": "2.6.0",
}

# The first release with the defect, and the first one known or presumed to be without it.
_AFFECTED = {
    DefectCode.USE_AFTER_FREE: ("2.0", "2.4.4"),
    DefectCode.UNROUNDED_PIN: ("2.0", "2.4.2"),
    DefectCode.PIN_LEAK: ("2.4.1", "2.4.4"),
    DefectCode.SHARED_HANDLE: ("2.0", "2.4"),
    DefectCode.HANDLE_LOOKUP: ("2.0", "2.7"),
}


def defects_of(driver: DriverFacts) -> list[DefectCode]:
    if driver.release is None and driver.version == "2.4":
        return [
            DefectCode.USE_AFTER_FREE,
            DefectCode.PIN_LEAK,
            DefectCode.HANDLE_LOOKUP,
        ]  # assume the ones that can do harm
    release = driver.release or driver.version
    return [
        code for code, (first, fixed) in _AFFECTED.items() if at_least(release, first) and not at_least(release, fixed)
    ]


def release_name(driver: DriverFacts) -> str:
    if driver.release == "2.5.1":
        return "2.5.1 or 2.5.2"
    return (driver.release or "").removesuffix(".0") or f"{driver.version or '?'} (patch level unknown)"
