"""Tenants that wait for a GPU, where they cannot preempt a probe: with claims, or under a vendor's scheduler."""

import contextlib
import threading
import time

from gpucert.inventory.node import GpuNode
from gpucert.inventory.operands import unmet_selectors
from gpucert.kube import labels
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import PODS, Obj, condition, full_name, labels_of, requested, timestamp, untolerated

_UNPLACED = "spec.nodeName=,status.phase=Pending"
_FROM_CACHE = "0"
LOOK_SECONDS = 2
OFFER_SECONDS = 15
"""How long the scheduler gets to place a tenant on the node that gave way, before another node does too."""
MOST_OFFERS = 3
"""A pod that fits nowhere must not end the run on every node."""


def cannot_preempt(node: GpuNode) -> bool:
    return any(each.claimed or each.sharing.scheduler for each in node.every_resource)


class WaitingTenants:
    """One list serves all nodes of a shard. A pod that waited before any probe ran does not wait for a probe."""

    def __init__(self, api: Api) -> None:
        self._api, self._since = api.with_patience(0), api.now() - 1
        self._lock, self._next_look = threading.Lock(), 0.0
        self._pods: list[Obj] = []
        self._offers: dict[str, list[float]] = {}

    def take(self, node: GpuNode) -> str | None:
        """A tenant for whom this node is now to give way."""
        with self._lock:
            if (now := time.monotonic()) >= self._next_look:
                with contextlib.suppress(ApiError):  # the probes' own requests tell of an outage
                    pending = self._api.items(PODS.path(), fieldSelector=_UNPLACED, resourceVersion=_FROM_CACHE)
                    self._pods = list(filter(self._newly_refused, pending))
                self._next_look = time.monotonic() + LOOK_SECONDS
            for pod in (each for each in self._pods if might_fit(each, node)):
                offers = self._offers.setdefault(pod["metadata"]["uid"], [])
                if len(offers) < MOST_OFFERS and all(now - each > OFFER_SECONDS for each in offers):
                    offers.append(now)
                    return full_name(pod)
        return None

    def _newly_refused(self, pod: Obj) -> bool:
        new = timestamp(pod["metadata"]["creationTimestamp"]) >= self._since
        return (
            new and labels.RUN not in labels_of(pod) and condition(pod, "PodScheduled").get("reason") == "Unschedulable"
        )


def might_fit(pod: Obj, node: GpuNode) -> bool:
    spec = pod["spec"]
    wants = any(
        spec.get("resourceClaims") if each.claimed else 0 < requested(pod, each.name) <= each.devices
        for each in node.every_resource
    )
    # A GpuNode does not keep NFD's labels.
    unmet = [each for each in unmet_selectors(spec, node.labels) if not each.startswith("feature.node.")]
    return wants and not unmet and not untolerated(node.taints, spec.get("tolerations", []))
