"""Small, valid report documents. Every builder takes the fields to change as keywords."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from pytest_gdrcopy.results.facts import DriverFacts, Flavor, GpuFacts, LibraryFacts, NodeFacts
from pytest_gdrcopy.results.report import empty_report
from pytest_gdrcopy.results.verdict import judge_report

Row = dict[str, Any]
CLAIM = "conformance/test_invalidation.py::test_free_revokes_the_mapping"
_ROWS = ("findings", "cases", "consumers", "measurements", "rules")


def flavor(name: str = "gdrdrv", **changes: Any) -> Row:
    facts = Flavor(name, "gdrdrv", "persistent", "wc", "open", "2.5", "2.5.1", "pcie")
    return dataclasses.asdict(facts) | changes


def node(name: str = "node01", gpu_count: int = 1, **changes: Any) -> Row:
    gpus = [
        GpuFacts(n, "NVIDIA H100", f"GPU-{name}-{n}", f"0000:{0x18 + n:02x}:00.0", f"SN-{name}-{n}")
        for n in range(gpu_count)
    ]
    facts = NodeFacts(
        name=name,
        hostname=name,
        kernel="6.8.0",
        architecture="x86_64",
        cpu="Xeon 8480C",
        nvidia_driver="580.65.06",
        nvidia_module="open",
        cuda_version="13.0",
        visible_gpus=gpu_count,
        gpus=gpus,
        library=LibraryFacts("/usr/lib/libgdrapi.so.2", "2.5"),
        driver=DriverFacts(loaded=True, version="2.5", release="2.5.1", device="ok"),
    )
    return dataclasses.asdict(facts) | {"flavors": [flavor()]} | changes


def case(outcome: str = "passed", claim: str = CLAIM, gpu: int | None = 0, **changes: Any) -> Row:
    return {
        "id": f"{claim}[gpu{gpu}-{changes.get('flavor') or 'gdrdrv'}-vmm]",
        "outcome": outcome,
        "gpu": gpu,
        "flavor": "gdrdrv",
        "duration_s": 0.01,
        "message": "" if outcome == "passed" else "the mapping still shows 0xa5",
        "details": "",
        "blocked_by": None,
    } | changes


def finding(code: str = "driver-not-loaded", severity: str = "error", **changes: Any) -> Row:
    return {
        "code": code,
        "severity": severity,
        "title": "gdrdrv is not loaded",
        "evidence": "/proc/modules does not list it",
        "remedy": "Run modprobe gdrdrv.",
        "gpu": None,
        "case": None,
        "waived": None,
    } | changes


def consumer(name: str = "ucx", verdict: str = "works", **changes: Any) -> Row:
    return {"name": name, "verdict": verdict, "detail": "", "required": False} | changes


def measurement(name: str = "gdr_copy_to_mapping", size: int = 8, median_ns: float = 100.0, **changes: Any) -> Row:
    return {
        "name": name,
        "size": size,
        "median_ns": median_ns,
        "min_ns": None,
        "p99_ns": None,
        "max_ns": None,
        "samples": 100,
        "statistic": "median",
        "gpu": 0,
        "flavor": "gdrdrv",
        "allocator": "cumemalloc",
        "mapping_type": "wc",
        "offset": 0,
        "placement": "near",
        "peer_gpu": None,
        "link": None,
    } | changes


def rule(rule_id: str = "policy::backend", outcome: str = "passed", **changes: Any) -> Row:
    return {"id": rule_id, "outcome": outcome, "message": "the backend is gdrdrv"} | changes


def waiver(pattern: str = CLAIM, state: str = "used", **changes: Any) -> Row:
    fields = {"kind": "case", "reason": "fix is due", "expires": "2099-01-01", "matched": []}
    return fields | {"pattern": pattern, "state": state} | changes


def report(facts: Row | None = None, **changes: Any) -> Any:
    """A finished run with one passed case. Rows belong to `facts` by default, and decide the verdict."""
    facts = facts or node()
    document: Any = empty_report(facts, "run", "pytest -p gdrcopy")
    document |= {"complete": True, "started": "2026-01-01T00:00:00Z", "duration_s": 1.5, "cases": [case()]}
    document |= {"claims": {CLAIM: "Once GPU memory is freed, its CPU mapping no longer shows it."}} | changes
    for key in (*_ROWS, "baseline_measurements"):
        defaults = {"node": facts["name"]}
        if key.endswith("measurements"):
            defaults["simulated"] = facts["simulated"]
        document[key] = [defaults | row for row in document[key]]
    verdict, reason = judge_report(document)
    return document | {"verdict": changes.get("verdict", verdict), "reason": changes.get("reason", reason)}


def save(document: Any, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1))
    return path


def busy_report(facts: Row | None = None, text: str = "some text") -> Any:
    """A report with a row of every kind, and `text` wherever a node could put its own."""
    facts = facts or node(gpu_count=2, cpu=text, kernel=text, unread={text: text})
    times = [
        measurement(name, size, 100.0 + size, gpu=gpu, allocator=text)
        for name in ("gdr_copy_to_mapping", "cuMemcpy_H2D", text)
        for size in (8, 4096)
        for gpu in (0, 1)
    ]
    return report(
        facts,
        command=f"pytest {text}",
        claims={CLAIM: text},
        cases=[case(), case("failed", gpu=1, message=text, details=text), case("not_applicable", text)],
        findings=[finding(title=text, evidence=text, remedy=text)],
        consumers=[consumer(detail=text)],
        measurements=[*times, measurement("peer_write_memcpy", 1 << 20, 4000, peer_gpu=1, link=text)],
        baseline_measurements=times,
        rules=[rule(outcome="failed", message=text)],
        waivers=[waiver(reason=text)],
    )
