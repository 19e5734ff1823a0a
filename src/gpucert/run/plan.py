"""Everything that the controller settles before the checks start, and hands to each worker."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path

from gpucert.common import mishaps
from gpucert.common.text import some
from gpucert.config import Config
from gpucert.diagnosis import findings, rules, stack
from gpucert.inventory.discovery import Cluster, Selection
from gpucert.inventory.node import GpuNode, Resource
from gpucert.kube import templates
from gpucert.kube.access import Access
from gpucert.kube.objects import Obj, untolerated
from gpucert.model.outcomes import Blocked, ClusterFault, Problem, Unavailable, Untested, Withdrawn
from gpucert.run.stop import Stop
from gpucert.run.workspace import Workspace

CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class Plan:
    access: Access
    config: Config
    profile: str
    selection: Selection
    include_cordoned: bool
    disruptive: bool
    cluster: Cluster
    workspace: Workspace
    stop: Stop
    scratch: Path
    folder: Path | None
    """Where the reports go. None when nothing will run."""
    workers: int
    taken: Mapping[str, str] = field(default_factory=dict)
    """Nodes that another run has, with that run's id."""
    notes: tuple[str, ...] = ()
    attempt: int = 0
    """Above zero when probes are run again, so that their pods get new names."""

    def __getstate__(self) -> dict[str, object]:
        """Not `__dict__`, to which another thread may add a cached property during the pickling."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @functools.cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.cluster.nodes)}

    def shard_of(self, node: str) -> int:
        """A limit on what is held at once is kept by one process, so then there is one shard."""
        return 0 if self.config.limits.nodes_take_turns else self.numbers[node] % max(1, self.workers)

    @functools.cached_property
    def shards(self) -> int:
        return len(set(map(self.shard_of, self.cluster.nodes)))

    def release(self, shard: int) -> None:
        """Tell the controller that a shard will start no more pods."""
        with mishaps.writing(self.scratch):
            (self.scratch / f"released-{shard}").touch()

    @property
    def released(self) -> bool:
        return bool(self.shards) and all((self.scratch / f"released-{each}").exists() for each in range(self.shards))

    @functools.cached_property
    def tolerations(self) -> list[Obj]:
        """Those that the user adds to the manifests' own."""
        configured = [each.model_dump(exclude_none=True) for each in self.config.tolerations]
        return configured + ([CORDON] if self.include_cordoned else [])

    @functools.cached_property
    def pools(self) -> dict[str, list[str]]:
        """For each pool, the node that stands for it, and all of its nodes."""
        members = defaultdict(list)
        for each in self.cluster.nodes.values():
            members[each.pool].append(each.name)
        # A node that offers nothing says nothing about its kind, and `inventory` reports it anyway.
        usable = [
            names for names in members.values() if (node := self.cluster.nodes[names[0]]).advertised or node.intel
        ]
        return {self.best_of(names): names for names in usable or members.values()}

    def best_of(self, names: list[str]) -> str:
        waivers = self.config.waivers_on(datetime.now(UTC).date())

        def rank(name: str) -> tuple[bool, bool, int, int, str]:
            node = self.cluster.nodes[name]
            ailing = any(each.allocatable < each.capacity for each in node.advertised)
            ailing = ailing or bool(stack.unready(node))
            waived = sum(each.names_node(name) for each in waivers)  # it has a known fault
            return self.obstacle(node) is not None, ailing, waived, len(node.tenants), name

        return min(names, key=rank)

    def withdrawn(self, node: GpuNode) -> Problem | None:
        """Why nothing about a node is judged: somebody has taken it out of service, or it is not yet in."""
        if node.leaving:
            return Withdrawn("an autoscaler is removing the node")
        if node.cordoned and not self.include_cordoned:
            return Withdrawn("the node is cordoned; --include-cordoned tests it")
        if waiting := stack.starting(node):
            return Withdrawn(f"the node's GPU stack is still starting, which --wait waits for: {waiting}")
        return None

    def out_of_reach(self, node: GpuNode) -> Problem | None:
        """Why no probe can go to a node, even one that needs no GPU."""
        down = None if node.ready else Blocked(ClusterFault(node.condition, findings.NODE_DOWN))
        return self.withdrawn(node) or down

    def obstacle(self, node: GpuNode, wanted: list[Resource] | None = None) -> Problem | None:
        """Why a probe that wants one of these resources, or else any GPU at all, cannot go to a node now."""
        if problem := self.out_of_reach(node):
            return problem
        if wanted is None:
            wanted = node.advertised if node.nvidia else [node.intel] if node.intel else []
        if not any(each.allocatable for each in wanted):
            denied = self.cluster.denied.get("resourceslices") if not node.resources and not node.intel else None
            only_intel = node.intel_gpus and wanted in ([], [node.intel]) and node.advertised
            why = stack.why_no_intel_gpu_is_offered if only_intel else stack.why_nothing_is_offered
            if not node.nvidia and not node.intel_gpus:
                return Untested(f"no probe can test {some(each.name for each in node.foreign)}")
            return Untested(denied) if denied else stack.unknown_offer(node) or Blocked(why(node))
        if self.workspace.unusable:
            return self.refusal()
        if self.cluster.pods_denied:
            return Untested(self.cluster.pods_denied)
        if taints := self._untolerated(node):
            return Untested(f"the node has the taint {some(taints)}; add it to `tolerations`")
        if node.name in self.taken:
            return Unavailable(f"run {self.taken[node.name]} is testing the node; --wait waits for it")
        if not any(map(node.free, wanted)):
            return Unavailable(f"every GPU is held: {some(node.holders)}")
        return None

    def refusal(self) -> Problem:
        """Why the workspace is unusable."""
        return rules.dead_webhook(self.workspace.unusable or "") or Untested(self.workspace.unusable)

    def _untolerated(self, node: GpuNode) -> list[str]:
        tolerations = [
            *templates.probe("base")["spec"]["tolerations"],
            *self.config.patches.pod.get("spec", {}).get("tolerations", []),
            *self.tolerations,
        ]
        return untolerated(node.taints, tolerations)
