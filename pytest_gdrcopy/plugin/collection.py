"""Which cases there are: parameters, upstream's names, levels and order."""

from pathlib import Path

import pytest

from pytest_gdrcopy import requirements
from pytest_gdrcopy.cuda import Allocator
from pytest_gdrcopy.markers import requires

from .compat import keep_ids_as_they_are
from .run import Run, target_of
from .suite import NAME, SuiteFolder, in_suite, point_at_suite, suite_folder

_ALLOCATORS = (
    pytest.param(Allocator.CUMEMALLOC, id="cumemalloc"),
    pytest.param(Allocator.VMM, id="vmm", marks=requires(requirements.feature("vmm-rdma"))),
)
_UPSTREAM_SUFFIX = {None: "", Allocator.CUMEMALLOC: "_cumemalloc", Allocator.VMM: "_vmmalloc"}


class Collection:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._run = run
        self._folder = suite_folder()
        self._named = {arg.partition("::")[2].partition("[")[0] for arg in config.args if "::" in arg}
        point_at_suite(config)
        keep_ids_as_they_are(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        return SuiteFolder.from_parent(parent, path=path, nodeid=NAME) if path == self._folder else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "gdr_target" in metafunc.fixturenames:
            self._add_targets(metafunc)

    def _add_targets(self, metafunc: pytest.Metafunc) -> None:
        needs_gdrcopy = "gdr_library" in metafunc.fixturenames
        marks = [] if needs_gdrcopy else [pytest.mark.gdr_cuda_only]
        targets = [pytest.param(t, id=t.id, marks=marks) for t in self._run.targets(needs_gdrcopy)]
        metafunc.parametrize("gdr_target", targets, indirect=True)
        chosen_by_the_test = any(
            "gpu_allocator" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize") if mark.args
        )
        if "gpu_allocator" in metafunc.fixturenames and not chosen_by_the_test:
            metafunc.parametrize("gpu_allocator", _ALLOCATORS, indirect=True)
        for mark in metafunc.definition.iter_markers("gdr_by_settings"):
            name, values = mark.args
            if name in metafunc.fixturenames:
                metafunc.parametrize(name, values(self._run.settings))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        for mark in item.iter_markers("gdr_upstream"):
            allocator = item.callspec.params.get("gpu_allocator") if hasattr(item, "callspec") else None
            item.extra_keyword_matches.update(name + _UPSTREAM_SUFFIX[allocator] for name in mark.args)
        if "gdr_peer" in getattr(item, "fixturenames", ()):
            item.add_marker(requires(requirements.PEER))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._run.deselected.update(item.nodeid for item in filter(self._wanted, items))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if left_out := [item for item in items if not self._wanted(item)]:
            config.hook.pytest_deselected(items=left_out)
        # Each change of GPU or flavor costs a new worker and its context.
        order = {target.worker_key: rank for rank, target in enumerate(self._run.targets(True))}
        items[:] = sorted(
            filter(self._wanted, items),
            key=lambda item: order[target.worker_key] if (target := target_of(item)) else 0,
        )

    def _wanted(self, item: pytest.Item) -> bool:
        settings, marks = self._run.settings, {mark.name for mark in item.iter_markers()}
        if "gdr_benchmark" in marks:
            return settings.benchmarks
        if "gdr_capacity" in marks:
            return settings.capacity
        if item.name.partition("[")[0] in self._named:
            return True
        if "gdr_extended" in marks:
            return settings.level == "extended"
        if settings.level != "quick" or not in_suite(item) or "gdr_quick" in marks:
            return True
        return any(mark.args[0] in settings.consumers for mark in item.iter_markers("gdr_consumer"))
