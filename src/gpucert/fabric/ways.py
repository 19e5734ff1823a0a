"""How a pod on a node gets the fabric, and which nodes share one."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from gpucert.common.text import some
from gpucert.config.fabric import Fabric
from gpucert.fabric import findings
from gpucert.fabric.blame import Switches
from gpucert.inventory import network
from gpucert.inventory.node import HUGE_PAGES, INSTANCE_TYPE, GpuNode, Resource
from gpucert.model.outcomes import ClusterFault, NotApplicable, Untested

_SWITCH_LABELS = (
    ("fabric.topograph.run/tier-0", "fabric.topograph.run/tier-1", "fabric.topograph.run/tier-2"),
    tuple(f"topology.k8s.aws/network-node-layer-{number}" for number in (3, 2, 1)),
    ("cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block"),
)
_TCPX = re.compile(r"a3-(mega|high|edge)gpu-8g")
_EFA_HUGE_PAGES = 5 * 2**30
_MOST_NICS_A_GPU = 2
"""A resource with more is a count of pods that may share all NICs."""


@dataclass(frozen=True)
class Way:
    kind: Literal["tcp", "rdma", "sriov", "efa", "gib", "dranet", "configured"]
    resources: Mapping[str, int] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    device_class: str | None = None
    devices: int = 0
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def rdma(self) -> bool:
        return self.kind != "tcp"

    def __str__(self) -> str:
        asked = [f"{amount} {name}" for name, amount in self.resources.items() if name != HUGE_PAGES]
        asked += [f"{self.devices} of {self.device_class}"] if self.device_class else []
        return some(asked, 2) or ("RDMA through `patches.pod`" if self.rdma else "plain TCP")


TCP = Way("tcp", env={"NCCL_NET": "Socket"})


def _is_configured(settings: Fabric) -> bool:
    return bool(settings.resources or settings.networks or settings.device_class)


def _has_tcpx(node: GpuNode) -> bool:
    networked = any(each.name.startswith(network.GKE_NETWORK) for each in node.extras)
    return networked and bool(_TCPX.fullmatch(node.labels.get(INSTANCE_TYPE, "")))


def offers(node: GpuNode, settings: Fabric) -> bool:
    """Whether it has a fabric that is faster than the pods' own network."""
    if settings.transport != "auto":
        return settings.transport == "rdma"
    if _is_configured(settings):
        return settings.resources.keys() <= {each.name for each in node.extras if each.capacity}
    return bool(node.rdma or node.rdma_devices or _has_tcpx(node))


def require_part(node: GpuNode, nodes: Collection[GpuNode], settings: Fabric) -> None:
    """Raise if the node takes no part: plain TCP is tested only where none of the `nodes` has more."""
    if node.has_mig:
        raise NotApplicable("NCCL does not work on partitions of a GPU")
    if offers(node, settings) or settings.transport == "tcp":
        return
    offering = [each for each in nodes if offers(each, settings)]
    if not offering and settings.resources:
        raise Untested(f"no selected node has all of `fabric.resources`: {some(settings.resources)}")
    alike = [each for each in nodes if island(each, settings) == island(node, settings)] if offering else []
    if 2 * sum(offers(each, settings) for each in alike) > len(alike):
        raise ClusterFault("the node offers no fabric, and most of its like do", findings.NOT_OFFERED)
    if offering:
        raise NotApplicable("the node offers no fabric; to test its TCP, select only such nodes")


def way_of(node: GpuNode, settings: Fabric) -> Way:
    """Raises `Untested` for a fabric that gpucert cannot set up."""
    if not offers(node, settings):
        return TCP
    if _is_configured(settings):
        devices = min(node.rdma_devices or node.cards, node.cards) if settings.device_class else 0
        return Way("configured", settings.resources, _multus(settings.networks), settings.device_class, devices)
    if _has_tcpx(node):
        raise Untested(
            "GKE's TCPX and TCPXO need host paths and a privileged sidecar, which gpucert does not set up; "
            "set `fabric.transport: tcp`, or `fabric.join: false`"
        )
    if efa := next((each for each in node.rdma if each.name == network.EFA), None):
        pages = {x.name: min(x.allocatable, _EFA_HUGE_PAGES) for x in node.extras if x.name == HUGE_PAGES}
        return Way("efa", {efa.name: efa.capacity, **pages}, env={"FI_PROVIDER": "efa"})
    if names := [x.name.removeprefix(network.GKE_NETWORK) for x in node.rdma if x.name.startswith(network.GKE_NETWORK)]:
        return _gib(names)
    if node.rdma:
        return _plugins(node.rdma, node.networks, node.cards)
    if not node.rdma_devices:
        return Way("configured")
    if not node.networks.device_classes:
        raise Untested("DRANET publishes RDMA NICs, and no DeviceClass was found for them; set `fabric.device_class`")
    return Way("dranet", device_class=node.networks.device_classes[0], devices=min(node.rdma_devices, node.cards))


def _multus(attachments: Collection[str]) -> dict[str, str]:
    return {"k8s.v1.cni.cncf.io/networks": ",".join(attachments)} if attachments else {}


def _gib(networks: list[str]) -> Way:
    """GKE's webhook adds the resources."""
    own = [{"interfaceName": f"eth{number}", "network": name} for number, name in enumerate(networks, start=2)]
    interfaces = json.dumps([{"interfaceName": "eth0", "network": "default"}, *own])
    annotations = {"networking.gke.io/default-interface": "eth0", "networking.gke.io/interfaces": interfaces}
    return Way("gib", annotations=annotations)


def _plugins(offered: list[Resource], networks: network.Networks, gpus: int) -> Way:
    """Several resources are one a rail. A single one is all NICs for each of many pods, or one NIC a unit."""
    usable = [each for each in offered if each.name in networks.attachments or each.name.startswith("rdma/")]
    if not usable:
        raise Untested(
            f"no NetworkAttachmentDefinition was found for {some(each.name for each in offered)}; "
            "set `fabric.resources`, and `fabric.networks` if they need one"
        )
    resources, attachments = dict[str, int](), list[str]()
    for each in usable:
        attached = networks.attachments.get(each.name, ())[:1]
        if len(usable) > 1 or (each.name.startswith("rdma/") and each.capacity > _MOST_NICS_A_GPU * gpus):
            resources[each.name] = 1
        else:
            resources[each.name] = min(each.capacity, gpus) if attached else each.capacity
        attachments += attached * resources[each.name]
    return Way("sriov" if attachments else "rdma", resources, _multus(attachments))


def require_healthy_offer(node: GpuNode, way: Way) -> None:
    for each in node.extras:
        if each.name in way.resources and each.allocatable < each.capacity:
            raise ClusterFault(f"{each.allocatable} of {each.capacity} {each.name} are healthy", findings.NOT_OFFERED)


def island(node: GpuNode, settings: Fabric) -> tuple[str | None, ...]:
    """Only nodes with the same value are paired."""
    return node.product, *map(node.labels.get, (INSTANCE_TYPE, *settings.island_labels))


def switches(node: GpuNode, settings: Fabric, *more: tuple[str, ...]) -> Switches:
    """Each as `label=value`. `more` are further sets of labels to try."""
    for keys in [settings.switch_labels] if settings.switch_labels else (*_SWITCH_LABELS, *more):
        if found := tuple(f"{key}={node.labels[key]}" for key in keys if key in node.labels):
            return found
    return ()
