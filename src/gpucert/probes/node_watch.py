"""One node as a probe follows it: its live state, the probe's pods on it, and waiting for either."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from gpucert.common.text import excerpt, some
from gpucert.diagnosis import findings
from gpucert.diagnosis.rules import explain
from gpucert.inventory.node import GpuNode
from gpucert.inventory.occupancy import occupancy
from gpucert.kube import watch
from gpucert.kube.client import Api
from gpucert.model.outcomes import ClusterFault, CouldNotAsk, Finding, Unavailable, Withdrawn
from gpucert.probes.cache import ClusterCache
from gpucert.probes.pod import Pod
from gpucert.probes.waiting_tenants import cannot_preempt
from gpucert.run.plan import Plan

T = TypeVar("T")
_NOT_IN_TIME = Finding("unknown", "What a probe waits for does not come", findings.DESCRIBE)


class NodeWatch:
    def __init__(self, api: Api, plan: Plan, cache: ClusterCache, node: GpuNode, probe: str) -> None:
        self.api, self.plan, self.config, self.node = api, plan, plan.config, node
        self.meanwhile: Callable[[], None] = lambda: None
        """Every wait calls it, and ends if it raises. A group looks at its other members here."""
        self._cache, self._view = cache, cache.views[node.name]
        self._prefix = f"n{plan.numbers[node.name]}-{probe.replace('_', '-')}{plan.attempt or ''}-"
        self._image_key = "vectoradd"
        self.vendor: str | None = None
        """Of the GPUs in the latest manifest."""

    def wait(
        self, awaited: str, look: Callable[[], T | None], timeout: float, otherwise: Finding, tick: float = watch.TICK
    ) -> T:
        """Wait for something on this node. If the time runs out, the cluster is at fault."""

        def guarded() -> T | None:
            self.guard()
            self.meanwhile()
            return look()

        try:
            return watch.wait(awaited, guarded, timeout=timeout, news=self._view.news, state=self._state, tick=tick)
        except watch.TimedOut as error:
            if not all(each.current for each in self._cache.watches):
                raise CouldNotAsk(f"the API server was out of reach: {error}") from None
            raise explain(str(error), otherwise, self._image_key, "event", self.vendor) from None

    def give_time(self, awaited: str, look: Callable[[], T | None], timeout: float) -> T | None:
        """A wait that gives None if the time runs out, and so leaves it to the check to say what is wrong."""
        try:
            return self.wait(awaited, look, timeout, _NOT_IN_TIME)
        except ClusterFault as fault:
            if fault.finding != _NOT_IN_TIME:
                raise
            return None

    def guard(self) -> None:
        """Raise if there is no point in going on with this node."""
        self.plan.stop.raise_if_requested()
        for each in self._cache.watches:
            each.raise_if_lost()
        if (node := self._view.node) is None or node.leaving:
            raise Withdrawn("the node was removed during the run")
        if not node.ready:
            raise self.plan.reach.withdrawn(node) or ClusterFault(node.condition, findings.NODE_DOWN)
        if not self._view.gave_way_to and cannot_preempt(self.node) and any(not each.deleted for each in self.pods):
            self._view.gave_way_to = self._cache.waiting.take(self.node)
        if self._view.gave_way_to:
            raise Unavailable(f"the probes gave way to {self._view.gave_way_to}, which waits for a GPU")

    def require_sound(self, pod: Pod) -> None:
        """Raise if the pod is in a state from which it cannot recover."""
        if problem := pod.trouble():
            raise problem
        if pod.node not in (None, self.node.name):
            raise ClusterFault(f"a pod meant for {self.node.name} was bound to {pod.node}", findings.MISPLACED)

    def require_undisturbed(self, *, freed_too: bool = True) -> None:
        """Raise if the number of free slots is no longer what the probe counted on."""
        now = self.look_again()
        for before, after in zip(self.node.every_resource, now.every_resource, strict=True):
            if after.allocatable < before.allocatable:
                finding = findings.UNHEALTHY if after.allocatable else findings.NOT_ADVERTISED
                raise ClusterFault(f"{after.name} fell from {before.allocatable} to {after.allocatable}", finding)
            if now.free(after) < self.node.free(before) or (freed_too and now.free(after) > self.node.free(before)):
                raise Unavailable(f"tenants came or went during the check; GPUs are held by: {some(now.holders)}")
        if problem := self.plan.reach.obstacle(now, now.every_resource):
            raise problem

    @property
    def live(self) -> GpuNode:
        """What the Node object says now."""
        return self._view.node or self.node

    def look_again(self) -> GpuNode:
        """The node as it is now, with its tenants."""
        self.guard()
        live = self.live
        node = replace(
            self.node.with_amounts_of(live),
            cordoned=live.cordoned,
            taints=live.taints,
            marks=live.marks,
            disk_pressure=live.disk_pressure,
        )
        run_id, dra_version, cache = self.plan.workspace.run_id, self.plan.cluster.dra_version, self._cache
        return occupancy(self.api, node, run_id, dra_version, cache.pods_version, cache.claims).applied_to(node)

    def _state(self) -> str:
        return excerpt("; ".join(dict.fromkeys(str(pod) for pod in self.pods if not pod.gone)) or "no pod", 800)

    @property
    def pods(self) -> list[Pod]:
        """Those that the probe has made."""
        prefix = self.plan.workspace.name(self._prefix)
        return [pod for name, pod in list(self._view.pods.items()) if name.startswith(prefix)]
