"""The scope of a report that states none, as those of release 0.1.0 do, worked out from its rows."""

from collections import Counter
from collections.abc import Iterator

from pytest_gdrcopy.results.facts import NodeFacts
from pytest_gdrcopy.results.report import Case, Report, nodes_of
from pytest_gdrcopy.results.scope import Scope

# How many cases that release had in each file, for one GPU and backend: at the quick level, and at the standard one.
_CASES = {
    "conformance/test_connection.py": (4, 19),
    "conformance/test_consumers.py": (0, 5),
    "conformance/test_copy_routines.py": (2, 24),
    "conformance/test_cuda.py": (2, 21),
    "conformance/test_cycles.py": (0, 11),
    "conformance/test_data.py": (4, 46),
    "conformance/test_driver.py": (0, 39),
    "conformance/test_fabric.py": (0, 5),
    "conformance/test_invalidation.py": (6, 28),
    "conformance/test_leaks.py": (0, 18),
    "conformance/test_many_pins.py": (0, 8),
    "conformance/test_mapping.py": (2, 50),
    "conformance/test_memory_kinds.py": (0, 12),
    "conformance/test_pinning.py": (4, 42),
    "conformance/test_processes.py": (4, 20),
    "conformance/test_release.py": (2, 21),
    "conformance/test_threads.py": (2, 10),
}
_QUICK = Counter({file: quick for file, (quick, _) in _CASES.items()})
_STANDARD = Counter({file: standard for file, (_, standard) in _CASES.items()})


def scope_from_rows(report: Report) -> Scope:
    counts = [count for node in nodes_of(report) for count in _counts(node, report.cases)]
    quick = all(count <= _QUICK for count in counts)
    whole = bool(counts) and all(count >= (_QUICK if quick else _STANDARD) for count in counts)
    return Scope(partial=not whole, level="quick" if quick else "standard")


def _counts(node: NodeFacts, cases: list[Case]) -> Iterator[Counter[str]]:
    """The cases of each file, for each visible GPU and backend. A host that never started has its own failure."""
    if not node.gpus:
        return
    if (node.visible_gpus or 0) > len(node.gpus):
        yield Counter()
    by_target: dict[tuple[int | None, str | None], Counter[str]] = {}
    touched = set()
    for case in cases:
        if case.node == node.name and (file := case.id.partition("::")[0]) in _CASES:
            if (case.gpu, case.flavor) not in by_target:
                by_target[case.gpu, case.flavor] = Counter()
            by_target[case.gpu, case.flavor][file] += 1
            if case.flavor and case.outcome != "not_applicable":
                touched.add(case.gpu)  # a conftest that skips every case leaves all the rows
    for gpu in (gpu.ordinal for gpu in node.gpus):
        for flavor in {flavor for _, flavor in by_target if flavor} or {""}:
            own = by_target.get((gpu, flavor), Counter()) + by_target.get((gpu, None), Counter())
            yield own if gpu in touched else Counter()
