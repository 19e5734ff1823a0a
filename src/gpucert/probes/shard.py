"""Running the probes of a shard: all of its nodes at once, each at its own pace."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from gpucert.common.text import some
from gpucert.diagnosis import stack
from gpucert.inventory.node import Fit, GpuNode
from gpucert.kube.client import Api, ApiError
from gpucert.kube.throttle import Throttle
from gpucert.model.outcomes import Blocked, ClusterFault, Problem, Unavailable, Untested
from gpucert.probes.admission import Admission
from gpucert.probes.budget import Budget
from gpucert.probes.cache import ClusterCache
from gpucert.probes.context import ProbeContext
from gpucert.probes.evidence import Evidence
from gpucert.probes.pod import TooWide
from gpucert.probes.probe import PROBES, Probe
from gpucert.probes.problems import as_problem as as_problem
from gpucert.run import permissions
from gpucert.run.plan import Plan

NODES_AT_ONCE = 256
FRESH_SECONDS = 60
"""For how long discovery's count of free GPUs is taken on trust."""

_BREAKS_EVERY_POD = ("hardware", "driver", "runtime", "device-plugin")


@dataclass
class ProbeRun:
    evidence: Evidence
    observation: object = None
    problem: Problem | None = None
    reported: bool = False
    """A check has failed on this problem. The others that share the probe are blocked by it."""
    fit: Fit | None = None


def _wanted(probe: Probe, node: GpuNode) -> set[str]:
    """A `wants` that raises is its own probe's problem, and no other's."""
    with contextlib.suppress(BaseException):
        return {each.name for each in probe.wants(node)} if probe.wants else set()
    return set()


class Shard:
    def __init__(self, plan: Plan, work: Mapping[str, list[Probe]], tell: Callable[[str, ProbeRun], None]) -> None:
        self._plan, self._work, self._tell = plan, work, tell
        share = Throttle(plan.config.limits.requests_per_second / plan.shards, plan.stop.raise_if_requested)
        self._api = Api(plan.access, plan.config.timeouts.api).limited(share)
        self._admission = Admission(self._api, plan)
        self._budget = Budget(plan.config.limits, plan.stop, plan.shards)
        self._ranks = {node: number for number, node in enumerate(work)}
        self._budget.line_up(self._ranks.values())
        self._cache: ClusterCache | Problem | None = None
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._runs: dict[str, dict[str, Future[ProbeRun]]] = {
            node: {probe.name: Future() for probe in probes} for node, probes in work.items()
        }
        self._open = set(work)
        """The nodes that may yet get a pod."""
        self._pool = ThreadPoolExecutor(NODES_AT_ONCE, "node")
        for node, runs in self._runs.items():
            self._pool.submit(self._work_through, node, runs)

    def runs(self, node: str, probe: str) -> bool:
        return probe in self._runs.get(node, ())

    def result(self, node: str, probe: str) -> ProbeRun:
        return self._runs[node][probe].result()

    def forget(self, node: str) -> None:
        """Let go of a node's evidence, once its last check has been reported."""
        self._runs.pop(node, None)

    def close(self) -> None:
        if self._runs:  # pytest gave up early, as with -x
            self._plan.stop.interrupt()
        self._pool.shutdown()
        if isinstance(self._cache, ClusterCache):
            self._cache.close()

    def _work_through(self, name: str, futures: dict[str, Future[ProbeRun]]) -> None:
        """Whatever goes wrong, no check and no other node is left waiting."""
        try:
            self._take_turns(name, futures)
        except BaseException as error:
            for probe, future in futures.items():
                if not future.done():
                    future.set_result(ProbeRun(Evidence(probe), problem=as_problem(error)))
            self._budget.leave(self._ranks[name])

    def _take_turns(self, name: str, futures: dict[str, Future[ProbeRun]]) -> None:
        done: dict[str, ProbeRun] = {}
        node, measured = self._plan.cluster.nodes[name], False
        for probe in self._work[name]:
            run = ProbeRun(Evidence(probe.name))
            try:
                self._run(node, probe, done, run)
            except BaseException as error:  # no signal is raised in this thread
                run.problem = run.problem or as_problem(error)
            for measurement in run.evidence.measurements:
                measurement.probe, measured = probe.name, True
            node = replace(node, fit=run.fit) if run.fit else node
            run.evidence.stop = time.time()
            done[probe.name] = run
            futures[probe.name].set_result(run)
            if probe.demand and not isinstance(run.problem, ClusterFault):
                self._tell(name, run)
        self._budget.leave(self._ranks[name])
        if not (measured or self._plan.attempt):  # else the gate may want to measure again
            with self._lock:
                self._open.remove(name)
                if not self._open:
                    self._plan.release(self._plan.shard_of(name))

    def _run(self, node: GpuNode, probe: Probe, done: dict[str, ProbeRun], run: ProbeRun) -> None:
        if forbidden := probe.refusal(self._plan, node.name):
            raise forbidden
        for name, earlier in done.items():
            if name in probe.optional and not probe.wants:
                continue
            if isinstance(fault := earlier.problem, ClusterFault):
                same_gpus = _wanted(PROBES[name], node) & _wanted(probe, node)
                if name in probe.needs or (same_gpus and fault.finding and fault.finding.layer in _BREAKS_EVERY_POD):
                    raise Blocked(fault)
            elif earlier.problem and name in probe.needs:
                if name in probe.optional and not isinstance(earlier.problem, Blocked):
                    continue
                raise earlier.problem
        self._plan.stop.raise_if_requested()
        self._require_way(probe, node)
        if refusal := permissions.refusal(self._plan.workspace.lacking, *probe.uses):
            raise Untested(refusal)

        context = ProbeContext(
            self._api, self._plan, self._watching(), self._admission, self._budget, node, run.evidence
        )
        mps = any(each.sharing.strategy == "mps" for each in node.advertised)
        if probe.demand and (done or mps or time.monotonic() - self._started > FRESH_SECONDS):
            context.node = context.look_again()
            self._require_way(probe, context.node)
        while not self._attempt(context, probe, {name: done[name].observation for name in probe.needs}, run):
            pass
        run.fit = context.node.fit

    def _attempt(self, context: ProbeContext, probe: Probe, needs: dict[str, object], run: ProbeRun) -> bool:
        """False where the probe is to be run again, with narrower pods and so with another demand."""
        node = context.node
        with self._budget.reserve(probe.demand_on(node, self._plan.config), self._ranks[node.name]):
            try:
                run.observation = probe.call(context, needs)
            except BaseException as error:
                if isinstance(error, TooWide) and 1 < error.slots <= (node.fit.widest or error.slots):
                    context.release(context.pods)
                    context.node = replace(context.node, fit=replace(context.node.fit, widest=error.slots // 2))
                    return False
                run.problem = as_problem(error)
                if isinstance(run.problem, ClusterFault):
                    run.problem = stack.deepened(run.problem, node, context.vendor)
                    self._tell(node.name, run)  # now, not after its pods have gone
            # An interrupt or a node that leaves takes nothing from what was observed. The final sweep removes the rest.
            with contextlib.suppress(Untested):
                context.close(run.problem)
        return True

    def _require_way(self, probe: Probe, node: GpuNode) -> None:
        if (
            problem := self._plan.reach.obstacle(node, probe.wants(node))
            if probe.wants
            else self._plan.reach.out_of_reach(node)
        ):
            raise problem
        if self._plan.workspace.unusable:
            raise self._plan.reach.refusal()
        if probe.demand and probe.wants and not probe.beside_mps and any(map(node.tenants_use_mps, probe.wants(node))):
            raise Unavailable(f"MPS serves one user at a time, and tenants use it: {some(node.holders)}")

    def _watching(self) -> ClusterCache:
        with self._lock:
            if self._cache is None:
                try:
                    self._cache = ClusterCache(self._api, self._plan, self._work)
                except ApiError as error:
                    self._cache = as_problem(error)
            if isinstance(self._cache, Problem):
                raise self._cache
            return self._cache
