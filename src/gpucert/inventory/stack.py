"""What is installed in a cluster to drive its GPUs, and what its ailing pods have to say."""

import contextlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from gpucert.inventory.node import GpuNode, PluginPod
from gpucert.inventory.operands import Operand
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import EVENTS, PODS, Kind, Obj, condition, dig, name_of
from gpucert.parsers import plugin_log

POLICY_KINDS = (
    Kind("nvidia.com/v1", "clusterpolicies", namespaced=False),
    Kind("nvidia.com/v1alpha1", "gpuclusters", namespaced=False),
)
LOG_LINES = 40
PLUGIN_LOG_LINES = 500
NO_LOG = "unable to retrieve container logs for"
"""The kubelet sends this as if it were the log."""


@dataclass(frozen=True)
class Policy:
    """The GPU Operator's ClusterPolicy, or its GPUCluster in DRA mode."""

    name: str
    state: str
    reason: str
    message: str
    cdi: bool

    @property
    def sees_no_gpu_node(self) -> bool:
        """The state is `ready` all the same."""
        return self.reason in ("NoGPUNodes", "NFDLabelsMissing")


def parse_policies(objects: Iterable[Obj]) -> tuple[Policy, ...]:
    found = []
    for obj in objects:
        error = condition(obj, "Error")
        said = error if error.get("status") == "True" else condition(obj, "Ready")
        state = dig(obj, "status", "state", default="not reconciled")
        cdi = dig(obj, "spec", "cdi", "enabled", default=False)
        found.append(Policy(name_of(obj), state, said.get("reason", ""), said.get("message", ""), cdi))
    return tuple(each for each in found if each.state != "ignored")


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
        waits = operand.step == "toolkit-validation" and operand.role != "validator" and not operand.failing
        log = "" if waits else _log(quick, operand, LOG_LINES, crashed=bool(operand.failing))
        return replace(operand, said=f"{events.get(operand.uid, '')}\n{log}".strip())

    def with_plugin_log(node: GpuNode) -> GpuNode:
        short = not node.advertised or any(each.allocatable < each.capacity for each in node.resources)
        if not (node.plugin and node.plugin.ready and node.ready and short):
            return node
        said = plugin_log.trouble(_log(quick, node.plugin, PLUGIN_LOG_LINES, crashed=False))
        return replace(node, plugin=replace(node.plugin, said=said))

    with ThreadPoolExecutor(16) as pool:
        known = {each.uid: each for each in pool.map(heard, ailing)}
        told = list(pool.map(with_plugin_log, nodes.values()))
    return {
        node.name: replace(node, operands=tuple(known.get(each.uid, each) for each in node.operands)) if known else node
        for node in told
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
