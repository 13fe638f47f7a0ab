"""A policy file, read and checked before any test runs."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path

from .baseline import BASELINE_KEYS, Comparison
from .limits import LIMIT_KEYS, Limit
from .quantities import flag
from .requirements import REQUIRE_KEYS, Requirements
from .tables import Table
from .waivers import WAIVER_KEYS, Waivers

_SECTIONS = {"[require]": REQUIRE_KEYS, "[[limit]]": LIMIT_KEYS, "[baseline]": BASELINE_KEYS, "[[waiver]]": WAIVER_KEYS}


@dataclass(frozen=True)
class Policy:
    requirements: Requirements = field(default_factory=Requirements)
    limits: tuple[Limit, ...] = ()
    comparison: Comparison | None = None
    waivers: Waivers = field(default_factory=Waivers)


def load_policy(path: Path, today: datetime.date) -> Policy:
    top = Table.load(path)
    _check_keys(top, None)
    require, comparison = top.table("require"), top.table("baseline")
    _check_keys(require, "[require]")
    _check_keys(comparison, "[baseline]")
    for name in "limit", "waiver":
        for table in top.tables(name):
            _check_keys(table, f"[[{name}]]")
    policy = Policy(
        Requirements.read(require),
        tuple(map(Limit.read, top.tables("limit"))),
        Comparison.read(comparison) if "baseline" in top.values else None,
        Waivers.read(top.tables("waiver"), today, bool(require.get("no_stale_waivers", flag))),
    )
    if not (policy.requirements.checks or policy.limits or policy.comparison or policy.waivers.entries):
        raise top.error(None, f"the policy is empty, so it would check nothing; add one of {', '.join(_SECTIONS)}")
    return policy


def _check_keys(table: Table, section: str | None) -> None:
    """Refuse an unknown key. One that is only in the wrong place is told where it belongs."""
    allowed = _SECTIONS[section] if section else [name.strip("[]") for name in _SECTIONS]
    for key in table.values:
        homes = [name for name, keys in _SECTIONS.items() if key in keys]
        if homes and key not in allowed:
            raise table.error(key, f"the key {key!r} belongs under {homes[0]}")
    table.allow(allowed)
