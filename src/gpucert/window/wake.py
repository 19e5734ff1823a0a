"""Having an autoscaler start one node of an empty pool, and keep it while it is tested.

Autoscalers ignore pods as lowly as a probe. So one pod of a higher class asks for a GPU of the pool. Once that has its
node, a second one that needs no GPU takes over, and the first makes room for the probes.
"""

import time
from dataclasses import dataclass

from gpucert.common.text import excerpt
from gpucert.inventory.node import GpuNode, Resource, Sharing, parse_node
from gpucert.kube import templates
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import PODS, PRIORITY_CLASSES, Obj, merged, name_of
from gpucert.model.outcomes import Problem, Untested
from gpucert.model.results import NodeGroup
from gpucert.probes import manifest
from gpucert.probes.admission import Admission
from gpucert.run.plan import Plan

(_CLASS,) = templates.documents("rbac/waking.yaml")
_LOOK_SECONDS = 1


@dataclass
class _Call:
    group: NodeGroup
    pod: str
    deadline: float
    node: str | None = None


class Waker:
    def __init__(self, api: Api, plan: Plan) -> None:
        self._api, self._plan = api, plan
        self._admission = Admission(api, plan.workspace, plan.stop, plan.config.timeouts.schedule)
        self._calls: list[_Call] = []
        self._class: str | None = None
        self._next_look = 0.0
        self.failures: dict[NodeGroup, str] = {}
        """Why each of these pools has had no node tested."""

    @property
    def waiting(self) -> list[NodeGroup]:
        return [each.group for each in self._calls if not each.node]

    def call(self, groups: list[NodeGroup]) -> None:
        for number, group in enumerate(groups):
            try:
                pod = self._create(f"wake-{number}", parse_node({"metadata": {"name": "none"}}), group)
                self._calls.append(_Call(group, pod, time.monotonic() + self._plan.config.timeouts.join))
            except (ApiError, Problem) as error:
                self.failures[group] = excerpt(str(error))

    def follow(self, nodes: dict[str, GpuNode], covered: set[str]) -> list[str]:
        """Returns the nodes on which a GPU is now being freed."""
        if time.monotonic() < self._next_look:
            return []
        self._next_look, freed = time.monotonic() + _LOOK_SECONDS, []
        for call in list(self._calls):
            if call.node:
                if call.node in covered:
                    self._end(call)
            elif not (pod := self._api.find(self._path(call.pod))) or time.monotonic() > call.deadline:
                self.failures[call.group] = "no node came within timeouts.join" if pod else "its pod was deleted"
                self._end(call)
            elif (name := pod["spec"].get("nodeName")) in nodes:
                keeper = self._create(f"keep-{call.pod.rpartition('-')[2]}", nodes[name], None)
                self._api.delete(self._path(call.pod))
                call.pod, call.node = keeper, name
                freed.append(name)
        return freed

    def close(self) -> None:
        self.failures |= dict.fromkeys(self.waiting, "no node came before the window closed")

    def _end(self, call: _Call) -> None:
        self._api.delete(self._path(call.pod))
        self._calls.remove(call)

    def _path(self, pod: str) -> str:
        return PODS.path(self._plan.workspace.namespace, pod)

    def _create(self, what: str, node: GpuNode, group: NodeGroup | None) -> str:
        """With a `group`, the pod asks for one of its GPUs. Without, it stays on the node."""
        plan, resource = self._plan, Resource(group.resource if group else "", 0, 0, Sharing())
        if plan.workspace.unusable:
            raise plan.reach.refusal()
        seconds = round(plan.window or 0) + 60
        layers = manifest.layered(["idle", manifest.environment({"IDLE_SECONDS": seconds})])
        pod = manifest.pod(plan.site, node, what, layers, resource, int(bool(group)), "probe")
        spec: Obj = {"priorityClassName": self._priority_class(), "activeDeadlineSeconds": seconds}
        if group:
            spec |= {"affinity": None, "nodeSelector": dict(group.labels), "runtimeClassName": None}
        pod = merged(pod, {"spec": spec})
        admitted = self._admission.create(PODS, pod, dry_run=True)["spec"]
        if (admitted.get("priority"), admitted.get("preemptionPolicy")) != (_CLASS["value"], "Never"):
            raise Untested("the cluster's admission changes the pod's priority, with which it might evict a tenant")
        return name_of(self._admission.create(PODS, pod))

    def _priority_class(self) -> str:
        if not self._class:
            installed = name_of(_CLASS) in map(name_of, self._api.items(PRIORITY_CLASSES.path()))
            own = merged(_CLASS, {"metadata": self._plan.workspace.metadata("waker")})
            own["metadata"].pop("ownerReferences", None)  # what has no namespace cannot belong to a Job
            self._class = name_of(_CLASS if installed else self._api.create(PRIORITY_CLASSES.path(), own))
        return self._class
