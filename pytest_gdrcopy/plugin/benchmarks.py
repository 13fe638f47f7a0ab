"""Feeds samples from the worker's native loops to pytest-benchmark, in the process that saves and compares."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, cast

import pytest

from ..document import Measurement, Rule
from ..settings import Settings


class BenchmarkBridge:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
        self._session: Any = None
        self._checks: list[Any] = []

    def start(self) -> None:
        self._session = session = getattr(self._config, "_benchmarksession", None)
        if self._settings.benchmarks and session is None:
            raise pytest.UsageError("--gdr-bench needs the pytest-benchmark plugin; add `-p benchmark`")
        if session is None:
            return
        if session.compare_fail and not session.compared_mapping:
            raise pytest.UsageError("--benchmark-compare-fail needs a saved run that --benchmark-compare finds")
        # We make its checks into cases, as its own would show in no JUnit file and miss absent benchmarks.
        self._checks, session.compare_fail = session.compare_fail or [], []
        if self._settings.benchmarks:
            session.xdist_warning = False
            session.quiet |= not (session.compare or session.verbose)  # our table is the compact one

    def replay(self, report: pytest.TestReport, about: dict[str, Any]) -> list[Measurement]:
        if own := about.pop("benchmark", None):
            self._feed(report.nodeid, own["group"], own["seconds"], {})
        measurements = about.pop("measurements", [])
        for measurement in measurements:
            seconds = [sample * 1e-9 for sample in measurement.pop("samples_ns")]
            name = report.nodeid
            if len(measurements) > 1:
                name += f"::{measurement['name']}" + (
                    "" if measurement["peer_gpu"] is None else f"-gpu{measurement['peer_gpu']}"
                )
            group = measurement["name"] + (" (SIMULATED)" if measurement["simulated"] else "")
            self._feed(name, group, seconds, {key: value for key, value in measurement.items() if key != "node"})
        return cast(list[Measurement], measurements)

    def rules(self, node: str) -> Iterator[Rule]:
        if not self._checks:
            return
        if not self._session.benchmarks:
            yield Rule(node=node, id="benchmark::compare", outcome="failed", message="no benchmark ran")
        for benchmark in self._session.benchmarks:
            saved = [run.get(benchmark.fullname) for run in self._session.compared_mapping.values()]
            faults = [check.fails(benchmark, old["stats"]) for old in saved if old for check in self._checks]
            message = "; ".join(filter(None, faults)) if all(saved) else "the saved run does not have it"
            name = f"benchmark::compare-{benchmark.fullname.replace('::', '.')}"
            yield Rule(node=node, id=name, outcome="failed" if message else "passed", message=message)

    def document(self) -> dict[str, Any] | None:
        """What --benchmark-json would write, less the machine's description, which report.json has."""
        if not (self._session and self._session.benchmarks):
            return None
        document: dict[str, Any] = self._config.hook.pytest_benchmark_generate_json(
            config=self._config,
            benchmarks=self._session.benchmarks,
            include_data=False,
            machine_info={"simulated": bool(self._settings.simulate)},
            commit_info={},
        )
        return document

    def _feed(self, name: str, group: str | None, seconds: list[float], extra: dict[str, Any]) -> None:
        """Run its fixture on a virtual clock, which each round advances by one sample."""
        from pytest_benchmark.fixture import BenchmarkFixture
        from pytest_benchmark.utils import NameWrapper

        readings = iter([reading for sample in seconds for reading in (0.0, sample)])

        def native_clock() -> float:
            return next(readings)

        fixture = BenchmarkFixture(
            SimpleNamespace(name=name.partition("::")[2], nodeid=name, _nodeid=name),  # before 5.3, the latter
            **{**self._session.options, "timer": NameWrapper(native_clock), "cprofile": False},
            add_stats=self._session.benchmarks.append,
            logger=self._session.logger,
            warner=None,
            disabled=False,
            group=group,
        )
        fixture.extra_info.update(extra)
        fixture.pedantic(lambda: None, rounds=len(seconds))
