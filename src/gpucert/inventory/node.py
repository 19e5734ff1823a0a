"""A GPU node, as its Node object and its pods describe it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpucert.inventory.operands import DaemonSet, Operand, Role
from gpucert.kube.objects import Obj, annotations_of, condition, dig, labels_of, name_of, whole
from gpucert.parsers import Unreadable, hami
from gpucert.parsers.slices import NVIDIA, Device

GPU = "nvidia.com/gpu"
GPU_RESOURCE = re.compile(r"nvidia\.com/(gpu|mig-.+?)(\.shared)?")
"""Not HAMi's `gpumem` and `gpucores`, nor the per-model names of GPUs that go to virtual machines."""

GKE = "cloud.google.com/gke-"
_PRODUCT_LABELS = (
    f"{GPU}.product",
    f"{GKE}accelerator",
    "k8s.amazonaws.com/accelerator",
)
_PRESENCE_LABELS = {
    f"{GPU}.present": "true",
    "kubernetes.azure.com/accelerator": "nvidia",
    "eks.amazonaws.com/instance-gpu-manufacturer": "nvidia",
    "karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia",
}
_PCI_LABEL = re.compile(r"feature\.node\.kubernetes\.io/pci-(03\w\w_)?10de(_\w+)?\.present")
"""NFD's, whichever fields it is set to put into the name."""
_COUNT_LABELS = (f"{GPU}.count", "eks.amazonaws.com/instance-gpu-count", "karpenter.k8s.aws/instance-gpu-count")
_LEAVING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")


@dataclass(frozen=True)
class Sharing:
    strategy: str = "none"
    """`none`, `time-slicing`, `mps` or `hami`."""
    replicas: int = 1
    one_slot_only: bool = field(default=False, compare=False)
    """The plugin's config has `failRequestsGreaterThanOne`."""


@dataclass(frozen=True)
class Resource:
    """An extended resource or a DRA device class. A *slot* is a unit of it: a card, a MIG device or a share of one."""

    name: str
    capacity: int
    allocatable: int
    sharing: Sharing

    @property
    def shared(self) -> bool:
        return self.sharing.strategy != "none"

    @property
    def devices(self) -> int:
        return math.ceil(self.capacity / self.sharing.replicas)

    @property
    def is_mig(self) -> bool:
        return "/mig-" in self.name or self.name.startswith("mig.")

    @property
    def claimed(self) -> bool:
        """A device class, which pods ask for through a ResourceClaim."""
        return "/" not in self.name


@dataclass(frozen=True)
class Tenant:
    """Somebody else's pod that holds GPUs."""

    name: str
    slots: Mapping[str, int]


@dataclass(frozen=True)
class PluginPod:
    runtime_class: str | None
    config_maps: tuple[str, ...]
    """The API paths of the ConfigMaps that it mounts."""
    config_keys: tuple[str, ...]
    """The keys that it would read where the node names none, in order."""
    follows_label: bool
    """It has the config manager, which switches configs when the node's label changes."""


@dataclass(frozen=True)
class GpuNode:
    name: str
    labels: Mapping[str, str]
    ready: bool
    condition: str
    """The Ready condition in words."""
    cordoned: bool
    leaving: bool
    """An autoscaler is removing it."""
    taints: tuple[Obj, ...]
    resources: tuple[Resource, ...]
    system: Mapping[str, str]
    """`status.nodeInfo`: kernel, kubelet and runtime versions."""
    disk_pressure: bool = False
    disk_bytes: int | None = None
    """Allocatable ephemeral storage."""
    tenants: tuple[Tenant, ...] = ()
    lowest_priority: int | None = None
    """Of all pods on the node that are not this run's, with or without GPUs."""
    runtime_class: str | None = None
    nvidia: bool = True
    """False for a node whose GPUs are all Intel's."""
    devices: tuple[Device, ...] = ()
    """What its ResourceSlices offer."""
    intel: Resource | None = None
    intel_expected: bool = False
    """It is labelled as having an Intel GPU, and Intel's DRA driver is installed."""
    hami_register: str | None = None
    plugin: PluginPod | None = None
    operands: tuple[Operand, ...] = ()
    daemon_sets: tuple[DaemonSet, ...] = ()
    """Those of the GPU stack that should have a pod here."""
    shunned_by: tuple[tuple[Role, str], ...] = ()
    """For the others, the labels that the node lacks."""
    sharing_unknown: str | None = None
    """Why the device plugin's config could not be read, where the labels do not tell how GPUs are shared."""

    @property
    def advertised(self) -> list[Resource]:
        return [each for each in self.resources if each.allocatable]

    @property
    def every_resource(self) -> list[Resource]:
        """`resources` and `advertised` are NVIDIA's alone."""
        return [*self.resources, *filter(None, [self.intel])]

    def free(self, resource: Resource) -> int:
        return max(0, resource.allocatable - sum(each.slots.get(resource.name, 0) for each in self.tenants))

    def runs(self, *roles: Role) -> bool:
        """Whether it has an operand with one of these roles, or should have one."""
        return any(each.role in roles for each in self.operands) or any(each.role in roles for each in self.daemon_sets)

    @property
    def holders(self) -> list[str]:
        return [f"{each.name} ({sum(each.slots.values())})" for each in self.tenants]

    @property
    def intel_gpus(self) -> int:
        return self.intel.capacity if self.intel else int(self.intel_expected)

    @property
    def operator_version(self) -> str | None:
        """The validator's image has the operator's tag."""
        images = [each.image for each in self.operands if each.role == "validator"]
        return re.split("[:@]", images[0].rpartition("/")[2], maxsplit=1)[-1] if images else None

    @property
    def product(self) -> str | None:
        published = (f"{each.product} {each.attributes.get('pciId', '')}".strip() for each in self.devices)
        return next((self.labels[key] for key in _PRODUCT_LABELS if key in self.labels), next(published, None))

    @property
    def labelled_driver(self) -> str | None:
        parts = [self.labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev")]
        return self.labels.get("nvidia.com/cuda.driver-version.full") or ".".join(filter(None, parts)) or None

    @property
    def labelled_count(self) -> int | None:
        """Cards, except under MIG strategy `single`, where GFD counts MIG devices."""
        return next((int(self.labels[key]) for key in _COUNT_LABELS if self.labels.get(key, "").isdigit()), None)

    @property
    def single_mig(self) -> bool:
        """MIG devices are advertised under the name of whole GPUs."""
        return "-MIG-" in (self.product or "") or f"{GKE}gpu-partition-size" in self.labels

    @property
    def has_mig(self) -> bool:
        return self.single_mig or any(each.is_mig for each in self.advertised)

    def is_leftover(self, resource: Resource) -> bool:
        """A name that the kubelet still lists after a repartition or a change of sharing."""
        if resource.allocatable or resource.claimed:
            return False
        if resource.is_mig:
            return f"{resource.name.removesuffix('.shared')}.count" not in self.labels
        return resource.capacity == 0

    @property
    def cards(self) -> int:
        """Physical NVIDIA GPUs. Under MIG the API gives a lower bound, which probes raise by seeing the parents."""
        live = [each for each in self.resources if not self.is_leftover(each)]
        if not self.nvidia:
            return 0
        if any(each.claimed for each in live):
            own = (each for each in self.devices if each.driver == NVIDIA)
            return len({each.attributes.get("parentUUID") or each.attributes.get("uuid") or each.name for each in own})
        if self.single_mig:
            profile = f"{self.product} {self.labels.get(f'{GKE}gpu-partition-size', '')}"
            slices = re.search(r"(\d)g\.\d+gb", profile)
            return max(1, math.ceil(sum(each.devices for each in live) / (7 // int(slices[1]) if slices else 7)))
        whole_cards = sum(each.devices for each in live if not each.is_mig)
        if any(each.is_mig for each in live):
            return max(self.labelled_count or 0, whole_cards + 1)
        return whole_cards or self.labelled_count or 1

    @property
    def gpus(self) -> int:
        """Of both vendors, as `expect.gpus` counts them."""
        return self.cards + self.intel_gpus

    @property
    def pool(self) -> tuple[object, ...]:
        """Nodes with the same value should behave alike. One whose GPU model is unknown is like no other."""
        return (
            self.product or self.labels.get("node.kubernetes.io/instance-type") or self.name,
            tuple((each.name, each.sharing) for each in self.advertised),
            bool(self.intel),
            self.labelled_driver,
            self.system.get("kubeletVersion"),
            self.system.get("containerRuntimeVersion"),
        )


def has_gpus(node: Obj) -> bool:
    """Whether the node offers NVIDIA GPUs to pods, or looks as if it should."""
    labels = labels_of(node)
    capacity = {key: whole(n) for key, n in dig(node, "status", "capacity", default={}).items() if is_gpu(key)}
    if any(capacity.values()):
        return True
    if labels.get(f"{GPU}.deploy.operands") == "false" or labels.get(f"{GPU}.workload.config", "").startswith("vm-"):
        return False
    return bool(
        capacity
        or any(key in labels for key in _PRODUCT_LABELS[:2])
        or labels.get(_PRODUCT_LABELS[2], "").startswith("nvidia")
        or any(labels.get(key) == value for key, value in _PRESENCE_LABELS.items())
        or any(map(_PCI_LABEL.fullmatch, labels))
        or hami.ANNOTATION in annotations_of(node)
    )


def is_gpu(resource: str) -> bool:
    return bool(GPU_RESOURCE.fullmatch(resource))


def parse_node(node: Obj) -> GpuNode:
    ready = condition(node, "Ready")
    taints = tuple(dig(node, "spec", "taints", default=[]))
    allocatable = dig(node, "status", "allocatable", default={})
    return GpuNode(
        name=name_of(node),
        labels={key: value for key, value in labels_of(node).items() if not key.startswith("feature.node.")},
        ready=ready.get("status") == "True",
        condition=f"Ready={ready.get('status', 'Unknown')}: {ready.get('message', 'the kubelet has not reported')}",
        cordoned=dig(node, "spec", "unschedulable", default=False),
        leaving="deletionTimestamp" in node["metadata"] or any(each["key"] in _LEAVING_TAINTS for each in taints),
        taints=taints,
        resources=tuple(
            Resource(key, whole(amount), whole(allocatable.get(key, 0)), _labelled_sharing(node, key))
            for key, amount in sorted(dig(node, "status", "capacity", default={}).items())
            if is_gpu(key)
        ),
        system=dig(node, "status", "nodeInfo", default={}),
        hami_register=annotations_of(node).get(hami.ANNOTATION),
        disk_pressure=condition(node, "DiskPressure").get("status") == "True",
        disk_bytes=whole(allocatable["ephemeral-storage"]) if "ephemeral-storage" in allocatable else None,
    )


def _labelled_sharing(node: Obj, resource: str) -> Sharing:
    labels, base = labels_of(node), resource.removesuffix(".shared")
    try:
        if base == GPU and (cards := hami.parse(annotations_of(node).get(hami.ANNOTATION, ""))):
            return Sharing("hami", max(1, min(card.split_count for card in cards)))
    except Unreadable:
        return Sharing("hami")
    if (clients := labels.get(f"{GKE}max-shared-clients-per-gpu", "")).isdigit() and int(clients) > 1:
        return Sharing("mps" if labels.get(f"{GKE}gpu-sharing-strategy") == "mps" else "time-slicing", int(clients))
    if (replicas := labels.get(f"{base}.replicas", "")).isdigit() and int(replicas) > 1:
        mps = labels.get(f"{base}.sharing-strategy") == "mps"
        return Sharing("mps" if mps else "time-slicing", int(replicas))
    return Sharing("time-slicing") if resource != base else Sharing()
