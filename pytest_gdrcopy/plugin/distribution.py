"""xdist: a node's GPUs spread over local workers, or the whole run repeated on several hosts."""

import dataclasses
import pickle
import re
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from ..host import Host
from ..node.codes import finding
from ..node.facts import NodeFacts
from ..node.site import Site, unexamined_sites
from .hosts import arguments_for_hosts, check_hosts, paths_for_hosts
from .run import Run

# These may come from an ini file or the environment, which another host does not have.
_SELECTION = "keyword", "markexpr", "deselect"


def is_controller(config: pytest.Config) -> bool:
    if config.option.collectonly or hasattr(config, "workerinput"):
        return False
    specs, distributed = config.getoption("tx", None), config.getoption("dist", "no") != "no"
    # xdist drops --tx without a word, and this host would pass in place of the others.
    if getattr(config.known_args_namespace, "tx", None) and (not distributed or config.option.numprocesses):
        raise pytest.UsageError("--tx needs `--dist each`, and cannot go with -n")
    return distributed and bool(specs)


class Controller:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._awaited: set[str] = set()  # the cases that were collected, and have not ended
        self._collected = 0
        self._with_results: set[str] = set()

        specs = config.option.tx
        if any("socket=" in spec for spec in [*specs, *config.getoption("px", [])]):
            raise pytest.UsageError("xdist's socket server has no authentication; use --tx ssh=HOST")
        if config.option.dist == "each":
            self._prepare_hosts()
        elif any("ssh=" in spec or "via=" in spec for spec in specs):
            raise pytest.UsageError("several hosts need `--dist each`, or each would get only some of the cases")
        elif run.settings.benchmarks or config.getoption("benchmark_compare_fail", None):
            raise pytest.UsageError("benchmarks cannot go with -n: the other workers would disturb the timings")

    def _prepare_hosts(self) -> None:
        """Until a host has reported, it counts as unreachable. One that is would make xdist abort the run."""
        run, option = self._run, self._config.option
        if option.numprocesses:
            raise pytest.UsageError("`--dist each` cannot go with -n: every worker would test the same GPUs at once")
        if option.rsyncdir or self._config.getini("rsyncdirs"):
            raise pytest.UsageError("--rsyncdir cannot go with -p gdrcopy: each host needs the tests at the same path")
        run.examined, run.remote, run.sites = True, True, []
        hosts = check_hosts(self._config)
        for host in hosts:
            cause = finding(host.label, "host-unreachable", host.error or "its worker ended without a result")
            run.sites.append(Site(NodeFacts(host.label, simulated=bool(run.settings.simulate)), Host, [cause]))
        option.tx = [host.spec for host in hosts if not host.error]
        option.maxworkerrestart = "0"  # to reconnect to a host that has crashed would abort the others

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None]:
        config, typed = self._config, self._config.invocation_params
        if self._run.remote:  # xdist starts its workers now, with these
            config.invocation_params = dataclasses.replace(typed, args=arguments_for_hosts(config))
        try:
            yield
        finally:
            config.invocation_params = typed

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        """xdist would copy our pytest over each host's own, and hosts that share a home would race to write it."""
        session: Any = self._config.pluginmanager.getplugin("dsession")
        session.nodemanager.roots = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        return None if self._config.option.tx else True  # with no host left, do not test this one in their place

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        run, config = self._run, self._config
        known = None if run.remote else [(site.facts, site.findings) for site in run.sites]
        selection = {name: config.getoption(name) for name in _SELECTION}
        node.workerinput["gdrcopy"] = pickle.dumps((run.settings, known, paths_for_hosts(config), selection))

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

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None:
        if self._run.remote:
            self._awaited.update(f"{node.gateway.id}/{one}" for one in ids)
        elif not self._collected:  # a worker that replaces another collects again
            self._awaited.update(ids)
        self._collected += len(ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._session = session
        result = yield
        if self._run.remote:
            self._doubt_idle_hosts(session)
        # xdist ends as usual when it has given up on a worker. A lost host has a finding of its own.
        lost = tuple(f"{s.facts.name}/" for s in self._run.sites for f in s.findings if f["code"] == "host-unreachable")
        if missing := [case for case in self._awaited if not case.startswith(lost)]:
            raise session.Interrupted(f"{len(missing)} cases did not run, as a worker was lost")
        return result

    def _doubt_idle_hosts(self, session: pytest.Session) -> None:
        """One host's cases must not pass for another."""
        session.testscollected = self._collected
        for site in self._run.sites:
            label = site.facts.name.partition("/")[0]
            explained = any(row["severity"] in ("error", "inconclusive") for row in site.findings)
            if not explained and label not in self._with_results:
                site.findings.append(
                    finding(site.facts.name, "nothing-applied", "none was selected, or all were skipped")
                )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if self._run.remote and hasattr(report, "node"):
            self._session.testscollected = self._collected  # xdist counts one host's
            self._attribute(report, report.node.gateway.id)
        if report.when not in ("setup", "call"):
            self._awaited.discard(report.nodeid)
        yield

    def _attribute(self, report: pytest.TestReport, label: str) -> None:
        about = report.__dict__.setdefault("gdr", {"node": ""})
        for row in about, *about.get("findings", []), *about.get("measurements", []):
            row["node"] = self._name(label, row["node"])
        about["id"], report.nodeid = report.nodeid, f"{label}/{report.nodeid}"
        if report.failed or about.get("blocked_by") or (report.passed and report.when == "call"):
            self._with_results.add(label)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        run, results = self._run, getattr(node, "workeroutput", {}).pop("gdrcopy", None)
        if results is None:
            return
        run.deselected.update(node.workeroutput.pop("gdrcopy-deselected"))
        if not run.remote:
            for site, (_, findings) in zip(run.sites, results, strict=True):
                site.findings += [new for new in findings if new not in site.findings]
            return
        label = node.gateway.id
        sites = [Site(NodeFacts.from_dict(facts), Host, findings) for facts, findings in results]
        for site in sites:
            site.facts.name = self._name(label, site.facts.name)
            for row in site.findings:
                row["node"] = site.facts.name
        at = [site.facts.name for site in run.sites].index(label)
        run.sites[at : at + 1] = sites

    def _name(self, label: str, own_name: str) -> str:
        return f"{label}/{own_name}" if len(self._run.settings.simulate) > 1 and own_name else label


class Follower:
    """An xdist worker. It takes the controller's settings, and on the same node its facts too."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        settings, known, paths, selection = pickle.loads(config.workerinput["gdrcopy"])  # type: ignore[attr-defined]
        self.run = Run(settings, unexamined_sites(settings), examined=known is not None, remote=known is None)
        for site, (facts, findings) in zip(self.run.sites, known or [], strict=False):
            site.facts, site.findings = facts, findings
        if self.run.remote:
            vars(config.option).update(selection)
            config.args, config.args_source = paths, config.ArgsSource.ARGS

    def pytest_sessionstart(self) -> None:
        # pytest-benchmark would warn that it is off, though our benchmarks do not run through it here.
        if session := getattr(self._config, "_benchmarksession", None):
            session.xdist_warning = False

    def pytest_sessionfinish(self) -> None:
        for site in self.run.sites if self.run.remote else []:
            site.findings += site.errors_since_the_probe()
        results = [(dataclasses.asdict(site.facts), site.findings) for site in self.run.sites]
        output = {"gdrcopy": results, "gdrcopy-deselected": sorted(self.run.deselected)}
        self._config.workeroutput.update(output)  # type: ignore[attr-defined]
