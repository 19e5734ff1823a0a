"""News of GPUs that come free, of nodes that change, and of tenants that wait. Two watches bring it."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpucert.inventory.node import GpuNode
from gpucert.inventory.occupancy import LIVE
from gpucert.kube import labels
from gpucert.kube.client import Api
from gpucert.kube.objects import NODES, PODS, Obj, condition, dig, full_name, labels_of, name_of, requested, timestamp
from gpucert.kube.watch import Watch
from gpucert.probes.waiting_tenants import MOST_OFFERS, OFFER_SECONDS, might_fit

_PLACEMENT = ("nodeSelector", "affinity", "tolerations", "resourceClaims")
_SCHEDULER_SECONDS = 1.5
"""A pod that has been Pending for less may be on its way to another node."""


@dataclass
class _Waiting:
    """A tenant's GPU pod that has no node yet."""

    pod: Obj
    """No more of it than says where it fits."""
    slots: dict[str, int]
    since: float
    refused: bool
    """The default scheduler has looked, and found no node. It looks again within seconds of any change."""
    nominated: str | None
    offers: list[float] = field(default_factory=list)


class Openings:
    """It keeps only what exists now, and of a pod only its GPUs. Times are the API server's."""

    def __init__(self, api: Api, selector: str | None) -> None:
        self._api, self._lock = api, threading.Lock()
        self._holders: dict[str, dict[str, dict[str, int]]] = defaultdict(dict)
        """By node and pod, the slots that it holds."""
        self._node_of: dict[str, str] = {}
        self._waiting: dict[str, _Waiting] = {}
        self._freed: dict[str, float] = {}
        self._states: dict[str, int] = {}
        self._changed: set[str] = set()
        with contextlib.ExitStack() as stack:
            stack.enter_context(Watch(api, PODS.path(), _Pods(self), full_name, fieldSelector=LIVE))
            stack.enter_context(Watch(api, NODES.path(), _Nodes(self), labelSelector=selector))
            self.close = stack.pop_all().close

    def news(self) -> set[str]:
        """The nodes that have come, gone, changed or lost a tenant since the last call."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return changed

    def note_freed(self, node: str) -> None:
        with self._lock:
            self._freed[node] = self._api.now()

    def ahead_on(self, node: GpuNode) -> str | None:
        """A tenant who might take the node's free GPUs. One that is refused while they are free does not want them."""
        with self._lock:
            for name, each in self._fitting(node):
                calm = self._api.now() - max(each.since, self._freed.get(node.name, 0))
                if each.nominated or not each.refused or calm < OFFER_SECONDS:
                    return name
        return None

    def held_up_on(self, node: GpuNode, since: float) -> str | None:
        """A tenant for whom the probes that began then are to give way. Each is offered one node at a time."""
        with self._lock:
            now = self._api.now()
            for name, each in self._fitting(node):
                fresh = max(each.since, self._freed.get(node.name, 0)) >= since - 1 or not each.refused
                due = len(each.offers) < MOST_OFFERS and all(now - offer > OFFER_SECONDS for offer in each.offers)
                if fresh and due and (each.refused or now - each.since > _SCHEDULER_SECONDS):
                    each.offers.append(now)
                    return name
        return None

    def _fitting(self, node: GpuNode) -> Iterable[tuple[str, _Waiting]]:
        """Those that would fit if no probe were there."""
        held = self._holders.get(node.name, {}).values()
        free = {x.name: x.allocatable - sum(slots.get(x.name, 0) for slots in held) for x in node.every_resource}
        for name, each in self._waiting.items() if any(number > 0 for number in free.values()) else ():
            enough = all(number <= free[resource] for resource, number in each.slots.items() if resource in free)
            if enough and each.nominated in (None, node.name) and might_fit(each.pod, node):
                yield name, each

    def take_pod(self, pod: Obj) -> None:
        spec, name = pod["spec"], full_name(pod)
        containers = [*spec.get("initContainers", []), *spec["containers"]]
        asked = {key for each in containers for key in dig(each, "resources", "limits", default={}) if "/" in key}
        if labels.RUN in labels_of(pod) or not (asked or spec.get("resourceClaims")):
            return
        slots = {each: requested(pod, each) for each in asked}
        with self._lock:
            earlier = self._waiting.pop(name, None)
            if node := spec.get("nodeName"):
                self._node_of[name], self._holders[node][name] = node, slots
            elif not (spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]):
                slim = {key: spec[key] for key in _PLACEMENT if key in spec}
                by_default = spec.get("schedulerName") == "default-scheduler"
                self._waiting[name] = _Waiting(
                    pod={"spec": {**slim, "containers": [{"resources": {"limits": slots}}]}},
                    slots=slots,
                    since=timestamp(pod["metadata"]["creationTimestamp"]),
                    refused=by_default and condition(pod, "PodScheduled").get("reason") == "Unschedulable",
                    nominated=dig(pod, "status", "nominatedNodeName") or None,
                    offers=earlier.offers if earlier else [],
                )

    def drop_pods(self, names: Iterable[str]) -> None:
        with self._lock:
            for name in names:
                self._waiting.pop(name, None)
                if node := self._node_of.pop(name, None):
                    del self._holders[node][name]
                    self._freed[node] = self._api.now()
                    self._changed.add(node)

    def pods_but(self, names: Iterable[str]) -> set[str]:
        with self._lock:
            return {*self._waiting, *self._node_of}.difference(names)

    def take_node(self, node: Obj) -> None:
        """A heartbeat is no news."""
        ready = condition(node, "Ready").get("status")
        state = hash(str((ready, node["spec"], labels_of(node), dig(node, "status", "allocatable"))))
        with self._lock:
            if self._states.get(name := name_of(node)) != state:
                self._states[name] = state
                self._changed.add(name)

    def drop_nodes(self, names: Iterable[str]) -> None:
        with self._lock:
            for name in names:
                self._states.pop(name, None)
                self._freed.pop(name, None)
                self._changed.add(name)

    def nodes_but(self, names: Iterable[str]) -> set[str]:
        with self._lock:
            return set(self._states).difference(names)


@dataclass
class _Pods:
    openings: Openings

    def put(self, obj: Obj) -> None:
        self.openings.take_pod(obj)

    def remove(self, obj: Obj) -> None:
        self.openings.drop_pods([full_name(obj)])

    def keep_only(self, names: Iterable[str]) -> None:
        self.openings.drop_pods(self.openings.pods_but(names))


@dataclass
class _Nodes:
    openings: Openings

    def put(self, obj: Obj) -> None:
        self.openings.take_node(obj)

    def remove(self, obj: Obj) -> None:
        self.openings.drop_nodes([name_of(obj)])

    def keep_only(self, names: Iterable[str]) -> None:
        self.openings.drop_nodes(self.openings.nodes_but(names))
