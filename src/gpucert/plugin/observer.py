"""Giving an item what its probes observed. The probes start when the first item asks."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping

import pytest

from gpucert.common.errors import suggest
from gpucert.inventory.node import GpuNode
from gpucert.model.outcomes import Blocked, ClusterFault, CouldNotAsk, NotApplicable, Problem
from gpucert.plugin.collection import check_of, needs_of, node_of, nodes_for, work_of
from gpucert.probes.evidence import Evidence
from gpucert.probes.fleet import FleetRun, FleetRunner
from gpucert.probes.probe import PROBES, Observe, Probe, in_order
from gpucert.probes.problems import as_problem, worst
from gpucert.probes.rounds import Rounds
from gpucert.probes.runner import ProbeRunner
from gpucert.probes.shard import Shard
from gpucert.run.plan import Plan


class Observer:
    def __init__(self, plan: Plan, unfit: Callable[[], Mapping[str, Problem]] = dict) -> None:
        """`unfit` gives the nodes that their own checks keep out of fleet probes."""
        self._plan, self._unfit = plan, unfit
        self._shards: dict[int, Shard] = {}
        self._items_left: Counter[str | None] = Counter()
        self._fleet_runs: dict[tuple[str, ...], FleetRun | Problem] = {}
        self.fleet_runner = FleetRunner(plan)
        self.evidence: dict[str, list[Evidence]] = {}
        """Of the probes that the running item has asked for, by their names."""
        self.rounds: list[Rounds[object]] = []
        """Of the fleet probes among them."""

    def pytest_configure(self, config: pytest.Config) -> None:
        config.add_cleanup(self.close)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._items_left.update(map(node_of, session.items))

    @property
    def current_plan(self) -> Plan:
        return self._plan

    def adopt(self, plan: Plan, shard: Shard | None) -> None:
        """In a window: the items that follow belong to this turn."""
        self._plan, self._shards, self.fleet_runner = plan, {0: shard} if shard else {}, FleetRunner(plan)

    def has_ended(self, session: pytest.Session, node: str) -> bool:
        """Whether a node's probes have. The first call starts them all."""
        return self._shard(session, node).has_ended(node)

    def begin(self, item: pytest.Item) -> None:
        self._item = item  # for the fixtures: pytest builds `request` anew for each that asks
        self.evidence, self.rounds = {}, []

    def end(self, node: str | None) -> None:
        self._items_left[node] -= 1
        if node and not self._items_left[node]:
            for shard in self._shards.values():
                shard.forget(node)

    def close(self) -> None:
        if any(each.unreported for each in self._shards.values()):  # pytest gave up early, as with -x
            self._plan.stop.interrupt()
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
    def observe(self) -> Observe:
        """Gives what a probe observed for this item, or raises its problem."""
        return lambda name: self._of_fleet(probe) if (probe := self.allowed(name)).groups else self._of_node(name)

    def allowed(self, name: str) -> Probe:
        """Raises unless the running item may have this probe."""
        if not (probe := PROBES.get(name)):
            raise CouldNotAsk(f"there is no probe named '{name}'; {suggest(name, PROBES)}")
        if probe.groups and node_of(self._item):
            raise CouldNotAsk(f"'{name}' is a fleet probe, so its check needs subject='cluster'")
        if not probe.groups and (refusal := probe.refusal(self._node_name(), self._plan.disturbable)):
            raise refusal
        return probe

    def _of_node(self, name: str) -> object:
        shard = self._shard(self._item.session, node := self._node_name())
        if not shard.runs(node, name):
            raise _unplanned(name)
        for each in in_order([name]):
            run = shard.result(node, each.name)
            self.evidence[each.name] = [run.evidence]
        if isinstance(run.problem, ClusterFault):
            check = check_of(self._item)
            if run.reported or not (check and check.finding):
                raise Blocked(run.problem)
            run.reported = True
        if run.problem:
            raise run.problem
        return run.observation

    def _of_fleet(self, probe: Probe) -> Rounds[object]:
        if probe.name not in needs_of(self._item):
            raise _unplanned(probe.name)
        nodes = nodes_for(self._item, self._plan.cluster.nodes)
        if (key := (probe.name, *nodes)) not in self._fleet_runs:
            for shard in self._shards.values():
                shard.close()
            try:
                self._fleet_runs[key] = self.fleet_runner.run(probe, nodes, self._unfit())
            except Exception as error:
                self._fleet_runs[key] = as_problem(error)
        if isinstance(run := self._fleet_runs[key], Problem):
            self.rounds.append(Rounds([], dict.fromkeys(nodes, run)))
            raise run
        self.evidence[probe.name] = run.evidence
        self.rounds.append(run.rounds)
        if not (run.rounds.rounds or probe.needs_no_group):
            raise worst(run.rounds.left_out.values()) or NotApplicable("the nodes make no group")
        return run.rounds

    def _node_name(self) -> str:
        if not (name := node_of(self._item)):
            raise CouldNotAsk(
                "the test is about the whole cluster, and has no node; write a function that takes `node`"
            )
        return name

    def _shard(self, session: pytest.Session, node: str) -> Shard:
        plan = self._plan
        if (number := plan.shard_of(node)) not in self._shards:
            due = work_of(session.items).items()
            work = {k: probes for k, probes in due if plan.shard_of(k) == number and self._items_left[k]}
            runner = ProbeRunner(plan, work, plan.shards)
            self._shards[number] = Shard(runner, work, functools.partial(plan.release, number))
        return self._shards[number]


def _unplanned(name: str) -> Problem:
    return CouldNotAsk(f"the probe '{name}' was not planned: take it as an argument, or name it in `probe=`")
