"""xdist: a node's GPUs spread over local workers, or the whole run repeated on several hosts."""

import dataclasses
import pickle
import re
from collections.abc import Generator
from typing import Any

import pytest

from ..host import Host
from ..node.codes import finding
from ..node.facts import NodeFacts
from ..node.site import Site, unexamined_sites
from .hosts import check_hosts
from .run import Run


def is_controller(config: pytest.Config) -> bool:
    distributed = config.getoption("dist", "no") != "no" and bool(config.getoption("tx", None))
    return distributed and not config.option.collectonly and not hasattr(config, "workerinput")


class Controller:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run

        specs = config.option.tx
        if any("socket=" in spec for spec in specs):
            raise pytest.UsageError("xdist's socket server has no authentication; use --tx ssh=HOST")
        if config.option.dist == "each":
            self._prepare_hosts()
        elif any("ssh=" in spec for spec in specs):
            raise pytest.UsageError("several hosts need `--dist each`, or each would get only some of the cases")
        elif run.settings.benchmarks or config.getoption("benchmark_compare_fail", None):
            raise pytest.UsageError("benchmarks cannot go with -n: the other workers would disturb the timings")

    def _prepare_hosts(self) -> None:
        """Until a host has reported, it counts as unreachable. One that is would make xdist abort the run."""
        run = self._run
        run.examined, run.remote, run.sites = True, True, []
        hosts = check_hosts(self._config)
        for host in hosts:
            cause = finding(host.label, "host-unreachable", host.error or "its worker ended without a result")
            run.sites.append(Site(NodeFacts(host.label, simulated=bool(run.settings.simulate)), Host, [cause]))
        self._config.option.tx = [host.spec for host in hosts if not host.error]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        return None if self._config.option.tx else True  # with no host left, do not test this one in their place

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        run = self._run
        known = None if run.remote else [(site.facts, site.findings) for site in run.sites]
        node.workerinput["gdrcopy"] = pickle.dumps((run.settings, known))

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """A GPU's cases stay on one worker: they judge its free memory, and it may allow only one context."""
        if self._run.remote:
            return None
        from xdist.scheduler import LoadScopeScheduling

        names = sorted({target.id for target in self._run.targets(False)}, key=len, reverse=True)
        gpu = re.compile(rf"[\[-]({'|'.join(map(re.escape, names))})[-.\]]")

        class ByGpu(LoadScopeScheduling):  # type: ignore[misc]
            def _split_scope(self, nodeid: str) -> str:
                match = gpu.search(nodeid)
                return match[1] if match else nodeid.partition("::")[0]

        return ByGpu(config, log)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if self._run.remote and hasattr(report, "node"):
            label = self._label_of(report.node)
            about = report.__dict__.setdefault("gdr", {"node": ""})
            for row in about, *about.get("findings", []), *about.get("measurements", []):
                row["node"] = self._name(label, row["node"])
            about["id"], report.nodeid = report.nodeid, f"{label}/{report.nodeid}"
        yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        run, results = self._run, getattr(node, "workeroutput", {}).get("gdrcopy")
        if results is None:
            return
        if not run.remote:
            for site, (_, findings) in zip(run.sites, results, strict=True):
                site.findings += [new for new in findings if new not in site.findings]
            return
        label = self._label_of(node)
        sites = [Site(NodeFacts.from_dict(facts), Host, findings) for facts, findings in results]
        for site in sites:
            site.facts.name = self._name(label, site.facts.name)
            for row in site.findings:
                row["node"] = site.facts.name
        at = next((at for at, site in enumerate(run.sites) if site.facts.name == label), len(run.sites))
        run.sites[at : at + 1] = sites

    def _label_of(self, node: Any) -> str:
        return str(node.gateway.spec.env["GDRCOPY_HOST_LABEL"])

    def _name(self, label: str, own_name: str) -> str:
        return f"{label}/{own_name}" if len(self._run.settings.simulate) > 1 and own_name else label


class Follower:
    """An xdist worker. It takes the controller's settings, and on the same node its facts too."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        settings, known = pickle.loads(config.workerinput["gdrcopy"])  # type: ignore[attr-defined]
        self.run = Run(settings, unexamined_sites(settings), examined=known is not None, remote=known is None)
        for site, (facts, findings) in zip(self.run.sites, known or [], strict=False):
            site.facts, site.findings = facts, findings

    def pytest_sessionfinish(self) -> None:
        for site in self.run.sites if self.run.remote else []:
            site.findings += site.errors_since_the_probe()
        results = [(dataclasses.asdict(site.facts), site.findings) for site in self.run.sites]
        self._config.workeroutput["gdrcopy"] = results  # type: ignore[attr-defined]
