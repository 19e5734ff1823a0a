"""Running the items: each gets its probes' observations, and leaves a result on its pytest report."""

import functools
import gc
import inspect
import time
from collections import Counter
from collections.abc import Callable, Generator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from pydantic import BaseModel

from gpucert.checks import CURRENT
from gpucert.common.errors import suggest
from gpucert.inventory.node import GpuNode
from gpucert.model.outcomes import Blocked, ClusterFault, CouldNotAsk
from gpucert.model.results import CheckResult, Measurement, Sighting, Suspicion
from gpucert.plugin.assessment import Assessment
from gpucert.plugin.collection import HALTED, case_of, check_of, node_of, subjects, work_of
from gpucert.plugin.endings import ASSESSMENT, Endings
from gpucert.plugin.inputs import RunInputs
from gpucert.plugin.recorder import Recorder
from gpucert.probes.evidence import Evidence
from gpucert.probes.probe import PROBES, in_order
from gpucert.probes.shard import Shard
from gpucert.report import live
from gpucert.run.plan import Plan

LOGS, LOG_TAIL = 3, 1500
GC_THRESHOLD = 20_000
"""New objects between collections. At Python's 700, thousands of long-lived items are searched over and over."""


class Record(BaseModel):
    """What an item tells the controller."""

    check: CheckResult
    suspicions: list[Suspicion]
    sightings: list[Sighting]
    measurements: list[Measurement]


class CheckRunner:
    def __init__(self, plan: Plan, inputs: RunInputs) -> None:
        self._plan, self._inputs = plan, inputs
        self._shards: dict[int, Shard] = {}
        self._items_left: Counter[str | None] = Counter()
        self._trails: dict[str, Evidence] = {}
        self._subjects = functools.cache(functools.partial(subjects, plan, inputs))
        self.abandoned: str | None = None
        """Once set, a node's item is not run but reported as an error with this message."""

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(Endings())
        config.add_cleanup(self.close)
        gc.set_threshold(GC_THRESHOLD)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if self._plan.folder:
            self._recorder = Recorder(session.config, self._plan.folder)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._items_left.update(map(node_of, session.items))
        gc.freeze()  # the modules and the items stay to the end

    def close(self) -> None:
        while self._shards:
            self._shards.popitem()[1].close()

    @pytest.fixture(scope="session")
    def plan(self) -> Plan:
        """The config, the cluster as it was discovered, and the options of the run."""
        return self._plan

    @pytest.fixture
    def node(self) -> GpuNode:
        """The node that this item is about."""
        return self._plan.cluster.nodes[self._node_name()]

    @pytest.fixture(scope="session")
    def observe(self) -> Callable[[str], object]:
        """Gives what a probe observed on the item's node, or raises its problem."""

        def observation(name: str) -> object:
            node = self._node_name()
            self._require_allowed(name, node)
            shard = self._shard(self._item.session, node)
            if not shard.runs(node, name):
                raise CouldNotAsk(f"the probe '{name}' was not planned: take it as an argument, or name it in `probe=`")
            for each in in_order([name]):
                run = shard.result(node, each.name)
                self._trails[each.name] = run.evidence
            if isinstance(run.problem, ClusterFault):
                check = check_of(self._item)
                if run.reported or not (check and check.finding):
                    raise Blocked(run.problem)
                run.reported = True
            if run.problem:
                raise run.problem
            return run.observation

        return observation

    def _node_name(self) -> str:
        if not (name := node_of(self._item)):
            raise CouldNotAsk(
                "the test is about the whole cluster, and has no node; write a function that takes `node`"
            )
        return name

    def _require_allowed(self, probe: str, node: str) -> None:
        if probe not in PROBES:
            raise CouldNotAsk(f"there is no probe named '{probe}'; {suggest(probe, PROBES)}")
        if refusal := PROBES[probe].refusal(self._plan, node):
            raise refusal

    def _shard(self, session: pytest.Session, node: str) -> Shard:
        number = self._plan.shard_of(node)
        if number not in self._shards:
            due = work_of(session.items).items()
            work = {k: probes for k, probes in due if self._plan.shard_of(k) == number and self._items_left[k]}
            self._shards[number] = Shard(self._plan, work, functools.partial(live.tell, self._plan.scratch))
        return self._shards[number]

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Where nobody else reads the reports, only that with the record is passed on: one message, not five."""
        if not (item.config.option.gpucert_alone and check_of(item)):
            return None
        item.ihook.pytest_runtest_logreport(report=runtestprotocol(item, log=False, nextitem=nextitem)[-1])
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._item: Any = item  # for the fixtures: pytest builds `request` anew for each that asks
        if not (check := check_of(item)):
            return (yield)
        node = node_of(item)
        result = CheckResult(
            id=check.id,
            node=node,
            outcome="error",
            message="the check did not run",
            requirement=_requirement(getattr(item, "function", None)),
            stands_for=self._subjects(check).get(node, []) if node else [],
        )
        item.stash[ASSESSMENT] = Assessment(
            check, result, node=self._plan.cluster.nodes.get(node or ""), caught=(BaseException,)
        )
        CURRENT.set((result, None))
        self._trails, self._started = {}, time.monotonic()
        return (yield)

    @pytest.hookimpl(specname="pytest_runtest_setup", tryfirst=True)
    def pytest_runtest_setup_refusal(self, item: pytest.Item) -> None:
        if problem := item.stash.get(HALTED, None):
            raise problem
        if node := node_of(item):
            if self.abandoned:
                raise CouldNotAsk(self.abandoned)
            if problem := self._plan.reach.withdrawn(self._plan.cluster.nodes[node]):
                raise problem
        if (check := check_of(item)) and check.probe:
            self._require_allowed(check.probe, self._node_name())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown" and (assessment := item.stash.get(ASSESSMENT, None)):
            if assessment.result.message and (case := case_of(item)):
                assessment.result.message = f"[{case}] {assessment.result.message}"
            report.gpucert = self._record(assessment).model_dump_json()  # type: ignore[attr-defined]
            del item.stash[ASSESSMENT]
        return report

    def _record(self, assessment: Assessment) -> Record:
        result, trails = assessment.result, list(self._trails.values())
        result.seconds = round(time.monotonic() - self._started, 3)
        shown = [each for each in trails if each.steps or each.attachments]
        if result.outcome in ("failed", "error"):
            texts = [each for evidence in shown for each in evidence.attachments if isinstance(each.content, str)]
            result.logs = {each.name: str(each.content)[-LOG_TAIL:] for each in texts[-LOGS:]}
        if test := self._recorder.current:
            self._recorder.writer.describe(test, result, shown, self._plan.cluster)
            self._recorder.set_apart(test)
        record = Record(
            check=result,
            suspicions=assessment.suspicions,
            sightings=[each.sighting for each in trails if each.sighting],
            measurements=[measurement for each in trails for measurement in each.measurements],
        )
        for each in trails:  # told once is enough
            each.sighting, each.measurements = None, []
        self._items_left[result.node] -= 1
        if result.node and not self._items_left[result.node]:
            for shard in self._shards.values():
                shard.forget(result.node)
        return record


@functools.cache
def _requirement(test: object) -> str:
    return inspect.getdoc(test) or ""
