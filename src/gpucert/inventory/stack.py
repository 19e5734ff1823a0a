"""What is installed in a cluster to drive its GPUs, and what its ailing pods have to say."""

import contextlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from gpucert.inventory.node import GpuNode
from gpucert.inventory.operands import Operand
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import EVENTS, PODS, Kind, Obj, condition, dig, name_of

POLICY_KINDS = (
    Kind("nvidia.com/v1", "clusterpolicies", namespaced=False),
    Kind("nvidia.com/v1alpha1", "gpuclusters", namespaced=False),
)
LOG_LINES = 20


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
        log = ""
        # A container that restarts has the log of its last failure under `previous`.
        for previous in ("true", None) if operand.failing or operand.role in ("validator", "driver") else ():
            with contextlib.suppress(ApiError):
                path = PODS.path(operand.namespace, operand.name) + "/log"
                query = {"container": operand.failing or operand.step, "previous": previous}
                log = log or quick.text(path, **query, tailLines=LOG_LINES, limitBytes=2**16)
        return replace(operand, said=f"{events.get(operand.uid, '')}\n{log}".strip())

    with ThreadPoolExecutor(16) as pool:
        known = {each.uid: each for each in pool.map(heard, ailing)}
    return {
        name: replace(node, operands=tuple(known.get(each.uid, each) for each in node.operands)) if known else node
        for name, node in nodes.items()
    }
