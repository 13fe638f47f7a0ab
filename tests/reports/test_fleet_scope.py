"""A fleet's pass rests on whole, recent runs, and a failure stands until it is tested again."""

import json
import random
from datetime import datetime, timezone
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

from pytest_gdrcopy.reports.fleet.reading import Reader
from pytest_gdrcopy.reports.fleet.verdict import Request, judge_fleet
from pytest_gdrcopy.reports.storage.loading import load_report
from pytest_gdrcopy.results.scope import Scope

from . import builders as b

RELEASED = Path(__file__).parents[1] / "released/v0.1.0"
LEVELS = {"doctor": [], "quick": ["cuda", "write", "read"], "standard": ["cuda", "write", "read", "leak"]}
BACKENDS = "gdrdrv", "dmabuf"


def run(day=1, fault=None, *, name="n0", level="standard", claims=None, gpus=(0, 1), backends=("gdrdrv",), **more):
    """A run on a node of two GPUs. A fault is ("case", claim, gpu, backend), ("finding", backend) or ("rule",)."""
    facts = b.node(name, 2, flavors=[b.flavor(backend, backend=backend) for backend in backends])
    facts.gpus = [gpu for gpu in facts.gpus if gpu.ordinal in gpus]
    cases, left_out = [], []
    for claim, gpu in product(LEVELS[level], gpus):
        for backend in [None] if claim == "cuda" else backends:
            outcome = {("case", claim, gpu, backend): "failed", ("finding", backend): "blocked"}.get(fault, "passed")
            case_id = f"conformance/test_a.py::test_{claim}[gpu{gpu}{f'-{backend}' if backend else ''}]"
            chosen = claims is None or claim in claims
            (cases if chosen else left_out).append(b.case(outcome, id=case_id, gpu=gpu, flavor=backend))
    scope = Scope(partial=level == "doctor" or bool(left_out) or len(gpus) < 2, level=level)
    scope.left_out_ids = {name: [case.id for case in left_out]} if left_out else {}
    looked = backends if level == "doctor" else {case.flavor for case in cases}
    findings = [
        b.finding(backend=backend) for backend in backends if fault == ("finding", backend) and backend in looked
    ]
    rules = [b.rule(outcome="failed" if fault == ("rule",) else "passed")] if more.pop("policy", False) else []
    started = f"2026-01-{day:02}T00:00:00Z"
    return b.report(
        facts, **{"cases": cases, "scope": scope, "findings": findings, "rules": rules, "started": started} | more
    )


WRITE = "case", "write", 1, "gdrdrv"
NO_LIBRARY = "finding", "gdrdrv"


@pytest.mark.parametrize(
    "partial", [run(claims=["read"]), run(gpus=[0]), run(level="doctor")], ids=["-k", "GPU", "doctor"]
)
def test_a_partial_run_passes_as_partial_and_stands_for_no_expected_host(merge, tmp_path, partial):
    fleet = merge([partial, run(name="n1")])
    assert (fleet["verdict"], fleet["partial"]) == ("pass", ["n0"])
    assert "PASS (PARTIAL): 2 nodes passed; 1 node had only a partial run" in fleet["ran"].out
    assert "the whole standard level on 1 node" in fleet["covers"]

    fleet = merge([], "--expect", "n[0-1]")
    assert (fleet["verdict"], fleet["reason"]) == ("fail", "1 expected node had only a partial run")
    assert (tmp_path / "out/rerun-hosts.txt").read_text() == "n0\n"


def test_a_busy_node_is_inconclusive_and_not_missing(merge):
    busy = run(gpus=[0], findings=[b.finding("gpu-busy", "inconclusive")])
    assert merge([busy], "--expect", "n0")["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("earlier", "later", "gap"),
    [
        (run(1, WRITE), run(2, claims=["cuda", "read", "leak"]), "did not test conformance/test_a.py::test_write[gpu1"),
        (run(1, WRITE), run(2, gpus=[0]), "did not test conformance/test_a.py::test_write[gpu1"),
        (run(1, WRITE), run(2, backends=["dmabuf"]), "did not test"),
        (run(1, WRITE), run(2, level="quick"), "is of the quick level"),
        (run(1, WRITE), run(2, complete=False), "was cut short"),
        (run(1, NO_LIBRARY), run(2, claims=["cuda"]), "did not run"),
        (run(1, NO_LIBRARY), run(2, level="doctor"), "is the doctor's"),
        (run(1, NO_LIBRARY, level="doctor"), run(2, claims=["cuda"]), "did not test gdrdrv"),
        (run(1, NO_LIBRARY, level="doctor"), run(2, backends=["dmabuf"]), "did not test gdrdrv"),
        (run(1, NO_LIBRARY, level="doctor"), run(2, claims=["read"]), "is partial"),
        (run(1, ("rule",), policy=True), run(2), "did not judge policy::backend"),
        (run(1, ("rule",), policy=True), run(2, policy=True, gpus=[0]), "did not test GPU 1"),
    ],
)
def test_a_failure_stands_until_it_is_tested_again(merge, earlier, later, gap):
    fleet = merge([earlier, later], "--latest")
    assert fleet["verdict"] == "fail"
    assert f"as the newest run {gap}" in fleet["ran"].out


@pytest.mark.parametrize("outcome", ["not_applicable", "tolerated"])
def test_a_case_that_could_not_fail_is_no_retest(merge, outcome):
    later = run(2)
    later.cases = [replace(case, outcome=outcome) if "write" in case.id else case for case in later.cases]
    assert merge([run(1, WRITE), later], "--latest")["verdict"] == "fail"
    later.node.flavors[0].mapping_mode = "traditional"  # another driver
    assert merge([run(1, WRITE), later], "--latest")["verdict"] == "pass"


def test_a_retest_follows_the_gpu_and_not_its_ordinal(merge):
    def only(gpu):
        later = run(2, gpus=[0])
        later.node.gpus[0] = b.node("n0", 2).gpus[gpu]
        later.node.gpus[0].ordinal = 0
        return later

    failed = run(1, ("case", "write", 0, "gdrdrv"))
    assert merge([failed, only(1)], "--latest")["verdict"] == "fail"
    assert merge([run(1, WRITE), only(1)], "--latest")["verdict"] == "pass"


def test_a_gpu_that_replaced_the_failed_one_retests_it(merge):
    repaired = run(2)
    repaired.node.gpus[1].uuid = "GPU-new"
    assert merge([run(1, WRITE), repaired], "--latest", "--expect", "n0")["verdict"] == "pass"


def test_a_partial_retest_clears_the_failure_but_is_no_whole_pass(merge):
    runs = [run(1, WRITE), run(2, claims=["write"])]
    assert merge(runs, "--latest")["partial"] == ["n0"]
    assert merge(runs, "--latest", "--expect", "n0")["missing"] == ["n0"]
    assert merge([run(1), run(2, claims=["write"])], "--latest", "--expect", "n0")["verdict"] == "pass"


def test_a_fleet_passes_only_on_whole_runs_and_with_no_standing_failure(tmp_path):
    chance = random.Random(11)
    faults = [None] * 6 + [WRITE, ("case", "leak", 0, "gdrdrv"), ("case", "read", 0, "dmabuf"), NO_LIBRARY, ("rule",)]

    def any_run(name, day):
        return run(
            day,
            chance.choice(faults),
            name=name,
            level=chance.choice(["doctor", "quick", "standard", "standard"]),
            claims=chance.choice([None, None, chance.sample(LEVELS["standard"], chance.randint(1, 3))]),
            gpus=chance.choice([(0, 1), (0, 1), (0, 1), (0,), (1,)]),
            backends=chance.choice([BACKENDS, BACKENDS[:1], BACKENDS[:1], BACKENDS[1:]]),
            policy=chance.random() < 0.5,
            complete=chance.random() < 0.95,
        )

    def checks(report, outcome):
        """Those with this outcome. A backend passes where it was looked at, and no finding blames it."""
        blamed = {finding.backend for finding in report.findings}
        looked = {case.flavor for case in report.cases} or {flavor.name for flavor in report.node.flavors}
        rows = {row.id for row in report.cases + report.rules if row.outcome == outcome}
        return rows | (blamed if outcome == "failed" else looked - blamed)

    def is_proven(runs):
        cleared = all(
            any(check in checks(later, "passed") for later in runs if later.started > report.started)
            for report in runs
            for check in checks(report, "failed")
        )
        return cleared and any(report.verdict == "pass" and not report.scope.partial for report in runs)

    def verdict(reports):
        files = [b.save(report, tmp_path / f"{number}.json") for number, report in enumerate(reports)]
        chance.shuffle(files)
        loaded = Reader(tmp_path, frozenset(), None, with_coverage=True).read(files)
        request = Request(now=datetime(2026, 2, 1, tzinfo=timezone.utc), expected=["n0", "n1"], latest=True)
        return judge_fleet(loaded, request)[0].verdict

    passes_after_a_failure = 0
    for example in range(400):
        runs = [any_run("n0", day) for day in range(1, chance.randint(1, 5))]
        if verdict([*runs, run(name="n1")]) == "pass":
            assert is_proven(runs), runs
            passes_after_a_failure += any(report.verdict == "fail" for report in runs)
        elif example % 8 == 0:  # and a run of everything always makes up for the past
            assert verdict([*runs, run(name="n1"), run(9, backends=BACKENDS, policy=True)]) == "pass", runs
    assert passes_after_a_failure >= 5


@pytest.mark.parametrize(
    ("started", "word"),
    [
        ("2019-01-01T00:00:00Z", "1 run took place over 90 days ago"),
        ("2036-01-01T00:00:00Z", "1 run had a date in the future"),
    ],
)
def test_an_odd_date_is_told_and_max_age_refuses_it(merge, started, word):
    fleet = merge([run(started=started), run(31, name="n1")])
    assert (fleet["verdict"], fleet["reason"]) == ("pass", f"2 nodes passed; {word}")
    assert started in fleet["ran"].out

    assert merge([], "--max-age", "7d")["nodes"] == {"n0": "inconclusive", "n1": "pass"}
    assert merge([], "--max-age", "7d", "--expect", "n0,n1")["reason"] == "1 expected node had no recent run"


def test_max_age_counts_the_recent_runs_and_every_failure(merge):
    assert merge([run(1), run(31)], "--max-age", "25h", "--expect", "n0")["verdict"] == "pass"
    assert merge([run(1), run(31)], "--max-age", "23h")["verdict"] == "inconclusive"
    assert merge([run(started=None), run(1)], "--max-age", "1w")["verdict"] == "inconclusive"
    assert merge([run(1, WRITE), run(31)], "--max-age", "2d")["verdict"] == "fail"
    assert merge([run(1, WRITE), run(31)], "--max-age", "2d", "--latest")["verdict"] == "pass"


def test_a_wrong_clock_sets_no_failure_aside(merge):
    assert merge([run(1, WRITE), run(started="2036-01-01T00:00:00Z")], "--latest")["verdict"] == "fail"


@pytest.mark.parametrize("age", ["7", "0d", "-1d", "7 years", ""])
def test_an_age_needs_a_unit(command, tmp_path, capsys, age):
    with pytest.raises(SystemExit):
        command("merge", tmp_path, "-o", tmp_path, f"--max-age={age}")
    assert "is not an age, such as" in capsys.readouterr().err


def first_release(level):
    """A whole run as release 0.1.0 reported it, with no scope."""
    report = load_report(RELEASED / "report.json")
    if level == "standard":
        ids = (RELEASED / "test_ids.txt").read_text().splitlines()
        report.cases = [replace(report.cases[0], id=case_id) for case_id in ids]
    return report


@pytest.mark.parametrize("level", ["quick", "standard"])
def test_a_report_with_no_scope_is_judged_by_its_rows(merge, level):
    def scope(report):
        (found,) = merge([report])["runs"]
        return "partial" if found["partial"] else found["level"]

    whole = first_release(level)
    skipped = [replace(case, outcome="not_applicable") for case in whole.cases]
    trivial = b.case(node=whole.node.name, id="test_mine.py::test_trivial", gpu=None, flavor=None)
    assert "scope" not in json.loads((RELEASED / "report.json").read_text())
    assert scope(whole) == level
    assert scope(replace(whole, cases=[case for case in whole.cases if "write" not in case.id])) == "partial"
    assert scope(replace(whole, cases=[*skipped, trivial])) == "partial"
    whole.node.visible_gpus = 2
    assert scope(whole) == "partial"


def test_one_run_stands_for_one_expected_host(merge):
    renamed = run(name="n1")
    renamed.node.hostname = "n2"
    assert merge([renamed], "--expect", "n[1-2]")["missing"] == ["n2"]
    assert merge([], "--expect", "n2")["verdict"] == "pass"


@pytest.mark.parametrize(("serial", "verdict"), [("SN-7", "pass"), (None, "fail")])
def test_a_server_whose_gpus_were_all_replaced_is_known_by_its_serial(merge, serial, verdict):
    earlier, later = run(1, WRITE), run(2)
    earlier.node.serial = later.node.serial = serial
    for gpu in later.node.gpus:
        gpu.uuid += "-new"
    fleet = merge([earlier, later], "--latest")
    assert (fleet["verdict"], "is of other GPUs" in fleet["html"]) == (verdict, not serial)
