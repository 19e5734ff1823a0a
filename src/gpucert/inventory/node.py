"""A GPU node, as its Node object and its pods describe it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gpucert.config.platform import ResourceNames
from gpucert.inventory import names, signs
from gpucert.inventory.names import GPU, GPU_RESOURCE, is_gpu
from gpucert.inventory.operands import DaemonSet, Operand, Role
from gpucert.inventory.parts import Fit, PluginPod, Resource, Sharing, Tenant
from gpucert.inventory.signs import GKE, USUAL_NAMES, has_gpus
from gpucert.kube.objects import Obj, annotations_of, condition, dig, labels_of, name_of, whole
from gpucert.parsers import hami
from gpucert.parsers.slices import NVIDIA, Device

__all__ = [
    "GKE",
    "GPU",
    "GPU_RESOURCE",
    "Fit",
    "GpuNode",
    "PluginPod",
    "Resource",
    "Sharing",
    "Tenant",
    "has_gpus",
    "is_gpu",
    "parse_node",
    "without_hami",
]

_LEAVING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")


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
    others: tuple[Resource, ...] = ()
    """Whatever else it offers that might be a GPU."""
    ignored: tuple[str, ...] = ()
    """What it offers and the config leaves out."""
    tainted: tuple[Tenant, ...] = ()
    """DeviceTaintRules, which hold devices as a tenant does."""
    cards_for_vms: int = 0
    seen_at: float = 0
    fit: Fit = field(default_factory=Fit)

    @property
    def advertised(self) -> list[Resource]:
        return [each for each in self.resources if each.allocatable]

    @property
    def every_resource(self) -> list[Resource]:
        """`resources` and `advertised` are NVIDIA's alone."""
        return [*self.resources, *filter(None, [self.intel])]

    def free(self, resource: Resource) -> int:
        taken = sum(each.slots.get(resource.name, 0) for each in self.tenants)
        if held := self.held_devices:
            if not resource.claimed and any(each.driver == NVIDIA for each in held):
                return 0  # the device plugin knows nothing of claims, and might hand out the same card
            taken = sum(each.device_class == resource.name for each in held) if resource.claimed else taken
        return max(0, resource.allocatable - taken)

    @property
    def held_devices(self) -> list[Device]:
        return [each for each in self.devices if any(each.id in tenant.devices for tenant in self.tenants)]

    def open_to_tenants(self, resource: Resource) -> bool:
        """Whether a tenant could join a probe on a device.

        A probe claims all of a shared device's capacity. But once a tenant has a share of another device of the node,
        the scheduler of 1.34 no longer grants that.
        """
        return any(each.shares and each.device_class == resource.name for each in self.held_devices)

    @property
    def offered_twice(self) -> bool:
        """A device plugin and the DRA driver both hand out its NVIDIA cards."""
        return any(not each.claimed for each in self.advertised) and any(d.driver == NVIDIA for d in self.devices)

    def tenants_use_mps(self, resource: Resource) -> bool:
        """An MPS server has one user at a time, so a probe's CUDA would wait, and keep new tenants waiting."""
        return resource.sharing.strategy == "mps" and self.free(resource) < resource.allocatable

    @property
    def unknown(self) -> list[Resource]:
        """What seems to be its NVIDIA cards, under names that gpucert does not know.

        Some schedulers offer the same cards again under names of their own, so those count only where cards are short.
        """
        due = self.labelled_count
        short = not self.advertised or self.cards < (due or 0)
        return [
            each
            for each in (self.others if self.nvidia else ())
            if not names.is_foreign(each.name)
            and (
                names.is_nvidia_model(each.name)
                or (short and (names.sounds_like_a_gpu(each.name) or "nvidia" in each.name or each.capacity == due))
            )
        ]

    @property
    def foreign(self) -> list[Resource]:
        """Other vendors' GPUs, which no probe can test."""
        return [
            each
            for each in self.others
            if (names.is_foreign(each.name) or (not self.nvidia and names.sounds_like_a_gpu(each.name)))
            and not (self.intel and "intel" in each.name)
        ]

    @property
    def foreign_gpus(self) -> int:
        """The most under one name, since a card's memory or partitions may have names of their own."""
        known = [each.capacity for each in self.foreign if names.is_foreign(each.name)]
        return max(known, default=int(bool(self.foreign)))

    @property
    def offers_only_some(self) -> bool:
        """On purpose, or under unknown names."""
        left_out = any(not names.is_foreign(each) for each in self.ignored)
        return bool(left_out or self.unknown or self.cards_for_vms or (self.plugin and self.plugin.restricted))

    @property
    def counts_due(self) -> dict[str, int]:
        """How many cards each label says that it has."""
        keys = signs.ORDERED_LABELS if self.single_mig else (*signs.ORDERED_LABELS, f"{GPU}.count")
        return {key: int(self.labels[key]) for key in keys if self.labels.get(key, "").isdigit()}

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
        return next((self.labels[key] for key in signs.PRODUCT_LABELS if key in self.labels), next(published, None))

    @property
    def labelled_driver(self) -> str | None:
        parts = [self.labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev")]
        return self.labels.get("nvidia.com/cuda.driver-version.full") or ".".join(filter(None, parts)) or None

    @property
    def labelled_count(self) -> int | None:
        """Cards, except under MIG strategy `single`, where GFD counts MIG devices."""
        return next((int(self.labels[key]) for key in signs.COUNT_LABELS if self.labels.get(key, "").isdigit()), None)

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
            return len({each.card for each in own})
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


def parse_node(node: Obj, known: ResourceNames = USUAL_NAMES) -> GpuNode:
    ready = condition(node, "Ready")
    taints = tuple(dig(node, "spec", "taints", default=[]))
    allocatable = dig(node, "status", "allocatable", default={})
    labels, register = labels_of(node), annotations_of(node).get(hami.ANNOTATION)
    capacity = {key: whole(n) for key, n in sorted(dig(node, "status", "capacity", default={}).items()) if "/" in key}
    sharing = signs.sharing_of(labels, register, capacity)
    extended = [Resource(key, n, whole(allocatable.get(key, 0)), sharing[key]) for key, n in capacity.items()]
    # AMD's labeller goes to every node with a card, whether or not a plugin offers it.
    if "amd.com/gpu.device-id" in labels and not any(each.name.startswith("amd.com/") for each in extended):
        extended.append(Resource("amd.com/gpu", 1, 0, Sharing()))
    rest = [each for each in extended if each.capacity and not signs.is_tested(each.name, known)]
    rest = [
        each for each in rest if not names.is_no_gpu(each.name) and (each.allocatable or names.is_foreign(each.name))
    ]
    return GpuNode(
        name=name_of(node),
        others=tuple(each for each in rest if not names.among(each.name, known.ignore)),
        ignored=tuple(each.name for each in rest if names.among(each.name, known.ignore)),
        labels={key: value for key, value in labels.items() if not key.startswith("feature.node.")},
        ready=ready.get("status") == "True",
        condition=f"Ready={ready.get('status', 'Unknown')}: {ready.get('message', 'the kubelet has not reported')}",
        cordoned=dig(node, "spec", "unschedulable", default=False),
        leaving="deletionTimestamp" in node["metadata"] or any(each["key"] in _LEAVING_TAINTS for each in taints),
        taints=taints,
        resources=tuple(each for each in extended if signs.is_tested(each.name, known)),
        system=dig(node, "status", "nodeInfo", default={}),
        hami_register=register,
        disk_pressure=condition(node, "DiskPressure").get("status") == "True",
        disk_bytes=whole(allocatable["ephemeral-storage"]) if "ephemeral-storage" in allocatable else None,
    )


def without_hami(node: GpuNode) -> GpuNode:
    """HAMi leaves its annotation behind when it is uninstalled."""
    sharing = signs.sharing_of(node.labels, None, {each.name: each.capacity for each in node.resources})
    resources = tuple(replace(each, sharing=sharing[each.name]) for each in node.resources)
    return replace(node, hami_register=None, resources=resources)
