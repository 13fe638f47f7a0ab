"""What the parts of the plugin share: the settings, and the nodes under test."""

from dataclasses import dataclass, field

import pytest

from ..document import Finding
from ..node.codes import CODES
from ..node.site import Site, examine
from ..node.summary import describe_node
from ..node.target import Target, targets_of
from ..settings import Settings
from ..text import printable
from .suite import import_suite_ahead


@dataclass(eq=False)
class Run:
    settings: Settings
    sites: list[Site]
    examined: bool = False
    remote: bool = False  # the run is spread over hosts, each of which examines itself
    deselected: set[str] = field(default_factory=set)  # cases of this level that -k, -m and the like left out
    _targets: dict[bool, list[Target]] = field(default_factory=dict)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if self.examined:
            return
        for site in self.sites:
            examine(site, self.settings, lambda: import_suite_ahead(session.config))
            absent = [finding for finding in site.findings if finding["code"] == "gpu-not-found"]
            if absent and not self.remote:
                raise pytest.UsageError(f"--gdr-gpu: {absent[0]['evidence']}")
        self.examined = True

    def pytest_report_header(self) -> list[str]:
        return [printable(line) for site in self.sites if not self.remote for line in describe_node(site.facts)]

    def targets(self, needs_gdrcopy: bool) -> list[Target]:
        if needs_gdrcopy not in self._targets:
            self._targets[needs_gdrcopy] = [
                target for site in self.sites for target in targets_of(site.facts, self.settings, needs_gdrcopy)
            ]
        return self._targets[needs_gdrcopy]

    def site_of(self, target: Target) -> Site:
        return next(site for site in self.sites if site.facts is target.node)

    def blocker(self, target: Target, codes: tuple[str, ...] = ()) -> Finding | None:
        """The finding that keeps a case from running: one of `codes`, or one that blocks all of its kind."""
        kinds = ("cuda", "gdrcopy") if target.needs_gdrcopy else ("cuda",)
        for finding in self.site_of(target).findings:
            blocks = CODES[finding["code"]].blocks in kinds or finding["code"] in codes
            if blocks and finding["gpu"] in (None, target.gpu.ordinal):
                return finding
        return None


RUN = pytest.StashKey[Run]()


def target_of(item: pytest.Item) -> Target | None:
    target: Target | None = item.callspec.params.get("gdr_target") if hasattr(item, "callspec") else None
    return target


def station_of(target: Target) -> tuple[str, int, str]:
    """Cases with the same station share a worker."""
    return target.node.name, target.gpu.ordinal, target.flavor.name
