"""Which runs still count: `--latest` and `--max-age`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from .coverage import Coverage
from .runs import NodeRun, by_node

VERY_OLD = timedelta(days=90)
_CLOCK_SKEW = timedelta(hours=1)
_LEVELS = {"quick": 1, "standard": 2, "extended": 3}
_GPU_IN_ID = re.compile(r"(?<=[\[-])gpu([0-9]+)(?=[\]-])")


def mark_ages(runs: Iterable[NodeRun], now: datetime, max_age: timedelta | None) -> None:
    """Age takes the worth from a pass, but does not mend a failure."""
    for run in runs:
        if (time := run.start_time()) is None:
            run.age = "undated" if max_age else None
        elif time - now > _CLOCK_SKEW:
            run.age = "future"
        elif now - time > (max_age or VERY_OLD):
            run.age = "old"
        run.expired = bool(max_age and run.age and run.verdict == "pass")


def supersede(runs: Sequence[NodeRun]) -> None:
    """Set aside each run whose place a later one of the same machine can take."""
    # An anonymized run has no host name, and a wrong clock tells nothing of which run came last.
    for same_name in by_node(run for run in runs if run.hostname and run.age != "future").values():
        times = {run: time for run in same_name if (time := run.start_time())}
        newest_first = sorted(times, key=times.__getitem__, reverse=True)
        for run, time in times.items():
            gaps = []
            for later in newest_first:
                if times[later] > time and run.kind == later.kind:
                    gaps.append(next(_gaps(run, later), None))
                    if gaps[-1] is None:
                        run.superseded = True
                        break
            if gaps and not run.superseded and run.verdict != "pass":
                run.not_retested = f"the newest run {gaps[0]}"


def _is_same_machine(earlier: NodeRun, later: NodeRun) -> bool:
    """Containers on different machines can share a host name, but not a GPU or a serial. A repair may swap GPUs."""
    then, now = ({gpu.uuid for gpu in run.gpus if gpu.uuid} for run in (earlier, later))
    same_server = earlier.serial and earlier.serial == later.serial and all(gpu.pci_address for gpu in earlier.gpus)
    return bool(not then or then & now or same_server)


def _gaps(earlier: NodeRun, later: NodeRun) -> Iterator[str]:
    """What keeps the later run from taking the earlier one's place."""
    then, now = earlier.coverage, later.coverage
    assert then and now
    if not _is_same_machine(earlier, later):
        yield "is of other GPUs, and perhaps of another machine; if they were all replaced, remove this report"
    if not now.complete:
        yield "was cut short"
    if _LEVELS.get(later.level, 0) < _LEVELS.get(earlier.level, 0):
        yield "is the doctor's" if later.level == "doctor" else f"is of the {later.level} level, not {earlier.level}"
    moves = _moves(earlier, later)
    # Under another driver, a case that failed may rightly no longer apply.
    retested = now.reached if not later.partial and later.flavors != earlier.flavors else now.judged
    yield from (f"did not test {case} again" for case in _lacking(then.failed, retested, moves))
    yield from (f"did not run {case}" for case in _lacking(then.blocked, now.reached, moves))
    if not then.cases_explain_it:
        yield from _gaps_in_the_rest(then, now, moves)
        # With no cases to go by, only a whole run is sure to have looked where the earlier one did.
        needs_whole = not (earlier.partial and then.complete and (then.reached or then.blocked))
        if needs_whole and later.partial and not earlier.level == later.level == "doctor":
            yield "is partial"


def _gaps_in_the_rest(then: Coverage, now: Coverage, moves: dict[int, int | None]) -> Iterator[str]:
    yield from (f"did not test GPU {gpu}" for gpu, ordinal in moves.items() if ordinal is None)
    yield from (f"did not test {name}" for name in sorted((then.backends | then.failed_backends) - now.backends))
    yield from (f"did not judge {rule} again" for rule in sorted(then.failed_rules - now.rules))
    unmeasured = {
        name for name, gpu in then.measured if (name, gpu if gpu is None else moves.get(gpu)) not in now.measured
    }
    yield from (f"did not measure {name}" for name in sorted(unmeasured))
    yield from (f"did not run {case}" for case in _lacking(then.reached, now.reached, moves))


def _moves(earlier: NodeRun, later: NodeRun) -> dict[int, int | None]:
    """The later ordinal of each earlier GPU, or of the one that replaced it. CUDA_VISIBLE_DEVICES changes them."""
    by_uuid = {gpu.uuid: gpu.ordinal for gpu in later.gpus if gpu.uuid}
    by_slot = {gpu.pci_address or gpu.ordinal: gpu.ordinal for gpu in later.gpus}
    return {
        gpu.ordinal: by_uuid.get(gpu.uuid or "", by_slot.get(gpu.pci_address or gpu.ordinal)) for gpu in earlier.gpus
    }


def _lacking(cases: frozenset[str], later: frozenset[str], moves: dict[int, int | None]) -> list[str]:
    def moved(match: re.Match[str]) -> str:
        return f"gpu{moves.get(int(match[1]), match[1])}"

    if all(old == new for old, new in moves.items()):
        return sorted(cases - later)
    return sorted(case for case in cases if _GPU_IN_ID.sub(moved, case) not in later)
