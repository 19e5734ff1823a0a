"""Nodes that are alike, and which of them stands for the others."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpucert.config.verdict import Waiver
from gpucert.diagnosis import stack
from gpucert.inventory.node import GpuNode
from gpucert.run.reach import Reach


def _offers_some(node: GpuNode) -> bool:
    return bool(node.advertised) or any(each.capacity for each in node.further_resources)


@dataclass(frozen=True)
class Pools:
    nodes: Mapping[str, GpuNode]
    reach: Reach
    waivers: Sequence[Waiver]
    """Those in force."""

    @functools.cached_property
    def members(self) -> dict[str, list[str]]:
        """For each pool, the node that stands for it, and all of its nodes."""
        alike = defaultdict(list)
        for each in self.nodes.values():
            alike[each.pool].append(each.name)
        # A node that offers nothing says nothing about its kind, and `inventory` reports it anyway.
        usable = [names for names in alike.values() if _offers_some(self.nodes[names[0]])]
        return {self.best_of(names): names for names in usable or alike.values()}

    def best_of(self, names: list[str]) -> str:
        def rank(name: str) -> tuple[bool, bool, int, int, str]:
            node = self.nodes[name]
            ailing = any(each.allocatable < each.capacity for each in node.every_resource if each.allocatable)
            ailing = ailing or bool(stack.unready(node))
            waived = sum(each.names_node(name) for each in self.waivers)  # it has a known fault
            return self.reach.obstacle(node) is not None, ailing, waived, len(node.tenants), name

        return min(names, key=rank)
