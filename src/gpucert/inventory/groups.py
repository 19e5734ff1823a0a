"""The autoscaler's pool that a node belongs to."""

from gpucert.inventory.node import GpuNode
from gpucert.model.results import NodeGroup

_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
)


def of(node: GpuNode) -> NodeGroup | None:
    key = next((each for each in _LABELS if each in node.labels), None)
    resource = next((each.name for each in node.every_resource if each.capacity and not each.claimed), None)
    return NodeGroup(labels=((key, node.labels[key]),), resource=resource) if key and resource else None


def has(group: NodeGroup, node: GpuNode) -> bool:
    return all(node.labels.get(key) == value for key, value in group.labels)
