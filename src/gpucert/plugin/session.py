"""The controller's side of the pytest session: it knows every item, and runs those that no worker did."""

from collections import defaultdict
from collections.abc import Generator

import pytest

from gpucert.checks import Fleet
from gpucert.model.results import Comparison
from gpucert.plugin import gating, workers
from gpucert.plugin.check_runner import CheckRunner
from gpucert.plugin.collection import Collection, check_of, fleet_work_of, node_of, work_of
from gpucert.plugin.gating import Performance
from gpucert.plugin.inputs import RunInputs
from gpucert.plugin.observer import Observer
from gpucert.plugin.record import Record
from gpucert.plugin.result_collector import Due, ResultCollector
from gpucert.probes.probe import Probe
from gpucert.records.node_verdicts import NodeVerdict
from gpucert.report.live import Live
from gpucert.report.terminal import Screen
from gpucert.run.plan import Plan


class Session:
    def __init__(self, config: pytest.Config, plan: Plan, inputs: RunInputs, screen: Screen | None) -> None:
        """With a `screen`, it shows its own progress in place of pytest's."""
        self._config, self._plan, self._inputs, self._screen = config, plan, inputs, screen
        self.collection = Collection(plan, inputs, worker=False)
        self.results = ResultCollector(plan.cluster.nodes, plan.config, self._announce)
        self._observer = Observer(plan, lambda: self.results.unfit)
        self._runner = CheckRunner(plan, self.collection.subjects, self._observer, self._take)
        self._performance: Performance | None = None
        self._live: Live | None = None
        self._failed: set[str] = set()
        self.items: list[pytest.Item] | None = None
        """The selected checks. None until collection has succeeded."""
        self.work: dict[str, list[Probe]] = {}
        """The probes of each node, those of the fleet last."""
        self.has_fleet_probes = False
        self.uncollected = ""
        """Why collection failed."""
        for plugin in (self.collection, self._observer, self._runner, self):
            config.pluginmanager.register(plugin)

    @property
    def others_failed(self) -> bool:
        """A test that is no check ran in the same session, and failed."""
        return any(each not in self.results for each in self._failed)

    @property
    def comparisons(self) -> list[Comparison]:
        return self._performance.gated.comparisons if self._performance else []

    @pytest.fixture
    def performance(self) -> Performance:
        """The run's measurements, judged after the suspects were measured again."""
        if self._performance is None:
            done = [(item, self.results[item.nodeid]) for item in self.items or () if item.nodeid in self.results]
            self._performance = gating.performance(
                self._plan,
                self._inputs.baseline,
                self.results.nodes,
                done,
                self.collection.suites,
                self._observer.fleet_runner,
            )
        return self._performance

    @pytest.fixture
    def fleet(self) -> Fleet:
        """What the checks of all nodes found. Its nodes count every GPU, whichever checks are selected."""
        return self.results.fleet

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        """xdist would leave collection to the workers, but only a controller that knows the items can miss one."""
        self._session = session
        session.perform_collect()
        if not session.testsfailed:
            self.items = sorted(filter(check_of, session.items), key=self.collection.place)
            self._expect(self.items)
        return True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.uncollected = report.longreprtext

    def _expect(self, items: list[pytest.Item]) -> None:
        nodes, due, vendors = self._plan.cluster.nodes, {}, defaultdict(set)
        self.work, of_fleet = work_of(items), fleet_work_of(items, nodes)
        self.has_fleet_probes = bool(of_fleet)
        for name, probes in of_fleet.items():
            self.work[name] = self.work.get(name, []) + probes
        for item in items:
            if check := check_of(item):
                own = [node] if (node := node_of(item)) else list(fleet_work_of([item], nodes))
                due[item.nodeid] = Due(check, (node and self.collection.subjects(check).get(node)) or own)
                for each in own:
                    vendors[each].add(check.vendor)
        if self._inputs.rerun and self.work:  # a node with nothing to probe was covered by the earlier run
            vendors = defaultdict(set, {node: vendors[node] for node in self.work})
        self.results.expect(due, vendors, probed=bool(self.work), gated=bool(self._inputs.baseline))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self.items is None or not self._plan.folder:
            return (yield)
        if self._screen:
            self._live = Live(self._screen, len(self._plan.cluster.nodes), len(self.items))
            self._plan.channel.listen(self._live.hear)
            session.config.pluginmanager.register(self._live)
        try:
            return (yield)
        finally:
            try:
                self._run_the_rest(session, self.items)
            finally:
                if self._live:
                    self._live.close()

    def _run_the_rest(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        self._observer.close()
        self._runner.abandoned = "no worker reported this check"
        for item in (each for each in items if each.nodeid not in self.results):
            session.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        measured = any(each.measurements for each in self.results.records)
        if (items or self._inputs.rerun) and (measured or self._inputs.baseline):
            items += self.collection.gate
            session.testscollected += len(self.collection.gate)
            for item in self.collection.gate:
                session.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        self.results.close()

    @pytest.hookimpl(specname="pytest_runtestloop", tryfirst=True)
    def pytest_runtestloop_of_a_dry_run(self, session: pytest.Session) -> bool | None:
        return True if session.config.option.dry_run else None

    def pytest_runtest_logstart(self) -> None:
        """For pytest's percentage. xdist has put in the number of one worker's items."""
        self._session.testscollected = max(self._session.testscollected, len(self._session.items))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        if record := workers.record_of(report):
            self._take(report, record)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str] | None:
        return ("", "", "") if self._screen else None

    def _take(self, report: pytest.TestReport, record: Record) -> None:
        if self._live:
            self._live.check(record.check)
        self.results.add(report.nodeid, record)

    def _announce(self, verdict: NodeVerdict) -> None:
        self._config.hook.pytest_gpucert_node_verdict(verdict=verdict)
