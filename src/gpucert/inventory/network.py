"""What a cluster offers to pods that want the fabric between its nodes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpucert.kube.objects import Kind, Obj, annotations_of, dig, full_name, name_of
from gpucert.parsers.slices import Device

ATTACHMENTS = Kind("k8s.cni.cncf.io/v1", "network-attachment-definitions")
POLICIES = Kind("networking.k8s.io/v1", "networkpolicies")
DRANET = "dra.net"
EFA = "vpc.amazonaws.com/efa"
GKE_NETWORK = "networking.gke.io.networks/"

_RDMA = re.compile(r"rdma|roce(?!ss)|infiniband|mlnx|mellanox|hostdev|(?<![a-z])(rail|ib)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Networks:
    attachments: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Multus' NetworkAttachmentDefinitions as `namespace/name`, by the resource that each takes."""
    device_classes: tuple[str, ...] = ()
    """DRANET's, with those that are about RDMA first."""


def is_rdma(resource: str) -> bool:
    """By its name, which is the administrator's choice."""
    return resource == EFA or (bool(_RDMA.search(resource)) and not resource.endswith(".IP"))


def rdma_devices(devices: Iterable[Device]) -> int:
    return sum(each.driver == DRANET and each.attributes.get(f"{DRANET}/rdma") is True for each in devices)


def networks(attachments: Iterable[Obj], classes: Iterable[Obj]) -> Networks:
    by_resource = defaultdict(list)
    for each in attachments:
        if resource := annotations_of(each).get("k8s.v1.cni.cncf.io/resourceName"):
            by_resource[resource].append(full_name(each))
    selecting = {name_of(each): str(dig(each, "spec", "selectors")) for each in classes}
    own = [name for name, selectors in selecting.items() if DRANET in selectors]
    return Networks(
        attachments={resource: tuple(sorted(names)) for resource, names in by_resource.items()},
        device_classes=tuple(sorted(own, key=lambda name: ("rdma" not in name + selecting[name], name))),
    )
