"""The controller's side of the pytest session: it gathers every item's record, and runs what no worker did."""

import itertools
import pickle
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import pytest

from gpucert.checks import Fleet
from gpucert.model.results import Comparison, NodeResult, Sighting
from gpucert.plugin import coverage, gating
from gpucert.plugin.check_runner import CheckRunner, Record
from gpucert.plugin.collection import Collection, check_of, node_of, work_of
from gpucert.plugin.gating import Performance
from gpucert.plugin.inputs import RunInputs
from gpucert.probes.probe import Probe
from gpucert.report.live import Live
from gpucert.report.terminal import Screen
from gpucert.run.plan import Plan


class ResultCollector:
    def __init__(
        self, plan: Plan, inputs: RunInputs, collection: Collection, runner: CheckRunner, screen: Screen | None
    ) -> None:
        self._plan, self._inputs, self._collection, self._runner, self._screen = (
            plan,
            inputs,
            collection,
            runner,
            screen,
        )
        self._performance: Performance | None = None
        self._live: Live | None = None
        self._records: dict[str, Record] = {}
        self._sightings: dict[str | None, list[Sighting]] = defaultdict(list)
        self._shards = itertools.count()
        self._failed: set[str] = set()
        self.items: list[pytest.Item] | None = None
        """The selected checks. None until collection has succeeded."""
        self.check_ids: set[str] = set()
        """Of every check that there is, selected or not."""
        self.work: dict[str, list[Probe]] = {}

    @property
    def records(self) -> list[Record]:
        """In the order of the items, whichever worker was quicker."""
        return [self._records[item.nodeid] for item in self.items or () if item.nodeid in self._records]

    @property
    def nodes(self) -> list[NodeResult]:
        """With the GPUs that the selected checks can test."""
        selected = defaultdict(set)
        for item in self.items or ():
            if (node := node_of(item)) and (check := check_of(item)):
                selected[node].add(check.vendor)
        if self._inputs.rerun and self.work:  # a node with nothing to probe was covered by the earlier run
            selected = defaultdict(set, {node: selected[node] for node in self.work})
        return [
            coverage.count(node, self._sightings[name], selected[name] if selected else None)
            for name, node in self._plan.cluster.nodes.items()
        ]

    @property
    def others_failed(self) -> bool:
        """A test that is no check ran in the same session, and failed."""
        return bool(self._failed - self._records.keys())

    @property
    def comparisons(self) -> list[Comparison]:
        return self._performance.gated.comparisons if self._performance else []

    @pytest.fixture
    def performance(self) -> Performance:
        """The run's measurements, judged after the suspects were measured again."""
        if self._performance is None:
            done = [(item, self._records[item.nodeid]) for item in self.items or () if item.nodeid in self._records]
            suites = self._collection.suites
            self._performance = gating.performance(self._plan, self._inputs.baseline, self.nodes, done, suites)
        return self._performance

    @pytest.fixture
    def fleet(self) -> Fleet:
        """What the checks of all nodes found. Its nodes count every GPU, whichever checks are selected."""
        nodes = [coverage.count(node, self._sightings[name]) for name, node in self._plan.cluster.nodes.items()]
        return Fleet(nodes, [each.check for each in self.records])

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["gpucert"] = pickle.dumps((self._plan, self._inputs, next(self._shards)))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if check := check_of(item):
            self.check_ids.add(check.id)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        """xdist would leave collection to the workers, but only a controller that knows the items can miss one."""
        self._session = session
        session.perform_collect()
        if not session.testsfailed:
            self.items = sorted(filter(check_of, session.items), key=self._collection.place)
            self.work = work_of(self.items)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self.items is None or not self._plan.folder:
            return (yield)
        if self._screen:
            self._live = Live(self._screen, self._plan.scratch, len(self._plan.cluster.nodes), len(self.items))
        try:
            return (yield)
        finally:
            self._runner.close()
            self._runner.abandoned = "no worker reported this check"
            measured = any(each.measurements for each in self._records.values())
            if (self.items or self._inputs.rerun) and (measured or self._inputs.baseline):
                self.items += self._collection.gate
                session.testscollected += len(self._collection.gate)
            for item in self.items:
                if item.nodeid not in self._records:
                    session.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            if self._live:
                self._live.close()

    @pytest.hookimpl(specname="pytest_runtestloop", tryfirst=True)
    def pytest_runtestloop_of_a_dry_run(self, session: pytest.Session) -> bool | None:
        return True if session.config.option.dry_run else None

    def pytest_runtest_logstart(self) -> None:
        """For pytest's percentage. xdist has put in the number of one worker's items."""
        self._session.testscollected = max(self._session.testscollected, len(self._session.items))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        if text := getattr(report, "gpucert", None):
            del report.gpucert  # pytest keeps every report to the end
            record = self._records[report.nodeid] = Record.model_validate_json(text)
            self._sightings[record.check.node] += record.sightings
            if self._live:
                self._live.check(record.check)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("", "", "") if self._screen else None
