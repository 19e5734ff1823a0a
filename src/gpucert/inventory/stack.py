"""What is installed in a cluster to drive its GPUs, and what its ailing pods have to say."""

import contextlib
import functools
import threading
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from gpucert import compat
from gpucert.inventory import registry
from gpucert.inventory.node import GpuNode, PluginPod
from gpucert.inventory.operands import Operand, part_of
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import EVENTS, PODS, Obj, dig
from gpucert.model.results import DEFAULT_VENDOR

LOG_LINES = 40
NO_LOG = "unable to retrieve container logs for"
"""The kubelet sends this as if it were the log."""


@dataclass(frozen=True)
class Policy:
    """The object by which an operator is configured, and tells how far it has got."""

    name: str
    state: str
    reason: str
    message: str
    cdi: bool = False
    sees_no_gpu_node: bool = False
    """The state may be `ready` all the same."""
    vendor: str = DEFAULT_VENDOR


class Lookup:
    """What a vendor may read of the cluster, for many nodes at once."""

    def __init__(self, api: Api, runtime_classes: Collection[str], denied: Collection[str]) -> None:
        self.runtime_classes, self.denied = runtime_classes, denied
        self._quick, self._find, self._lock = api.with_patience(0), functools.cache(api.find), threading.Lock()

    def find(self, path: str) -> Obj | None:
        """Each object is read once."""
        with self._lock:
            return self._find(path)

    def log(self, pod: Operand | PluginPod, lines: int) -> str:
        """Empty where it is closed to the run."""
        return _log(self._quick, pod, lines, crashed=False)


def refined(nodes: Mapping[str, GpuNode], lookup: Lookup) -> dict[str, GpuNode]:
    """With what each vendor adds."""

    def by_each(node: GpuNode) -> GpuNode:
        for vendor in registry.known():
            node = vendor.refined(node, lookup)
        return node

    with ThreadPoolExecutor(16) as pool:
        return dict(zip(nodes, pool.map(by_each, nodes.values()), strict=True))


def with_what_they_said(api: Api, nodes: Mapping[str, GpuNode]) -> dict[str, GpuNode]:
    """Add events and logs to the unready operands. Where those are closed to the run, the diagnosis is vaguer."""
    ailing = [each for node in nodes.values() if node.ready for each in node.operands if not each.ready]
    quick = api.with_patience(0)
    events: dict[str, str] = {}
    for namespace in {each.namespace for each in ailing}:
        with contextlib.suppress(ApiError):
            for event in quick.items(EVENTS.path(namespace), fieldSelector="type=Warning"):
                if event.get("reason") in ("FailedCreatePodSandBox", "Failed", "FailedMount"):
                    events[dig(event, "involvedObject", "uid")] = event.get("message", "")

    def heard(operand: Operand) -> Operand:
        waits = operand.step and operand.step == part_of(operand.role).waits_in and not operand.failing
        log = "" if waits else _log(quick, operand, LOG_LINES, crashed=bool(operand.failing))
        return replace(operand, said=f"{events.get(operand.uid, '')}\n{log}".strip())

    with ThreadPoolExecutor(16) as pool:
        known = {each.uid: each for each in pool.map(heard, ailing)}
    return {
        node.name: replace(node, operands=tuple(known.get(each.uid, each) for each in node.operands)) if known else node
        for node in nodes.values()
    }


def _log(api: Api, pod: Operand | PluginPod, lines: int, *, crashed: bool) -> str:
    """A container that restarts has the log of its last failure under `previous`, until that one is collected."""
    path = PODS.path(pod.namespace, pod.name) + "/log"
    for previous in ("true", None) if crashed else (None,):
        with contextlib.suppress(ApiError):
            log = api.text(path, container=pod.container, previous=previous, tailLines=lines, limitBytes=2**18)
            if log.strip() and not log.startswith(NO_LOG):
                return log
    return ""


__getattr__ = compat.former_names(__name__)
