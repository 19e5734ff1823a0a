"""GPUs that are offered through dynamic resource allocation, and the claims that hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from gpucert import labels
from gpucert.inventory.node import GpuNode, Resource, Sharing, Tenant
from gpucert.kube.objects import Obj, dig, labels_of, name_of
from gpucert.parsers.slices import INTEL, Device

VERSIONS = ("resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")


def served_version(groups: Iterable[Obj]) -> str | None:
    served = {version["groupVersion"] for group in groups for version in group["versions"]}
    return next((each for each in VERSIONS if each in served), None)


def with_devices(node: GpuNode, devices: list[Device]) -> GpuNode:
    """Each device class becomes a resource. NVIDIA's are left out where a device plugin hands out the same cards."""
    classes = Counter(each.device_class for each in devices if each.device_class)
    usable = Counter(each.device_class for each in devices if not each.ailments)
    claimed = [Resource(name, count, usable[name], Sharing()) for name, count in sorted(classes.items())]
    nvidia = [] if node.advertised else [each for each in claimed if each.name != INTEL]
    return replace(
        node,
        devices=tuple(devices),
        resources=(*node.resources, *nvidia),
        intel=next((each for each in claimed if each.name == INTEL), None),
    )


def tenants(
    claims: Iterable[Obj], devices: Iterable[Device], run_id: str | None = None
) -> dict[str | None, list[Tenant]]:
    """By node, the claims that hold these devices, apart from a run's own."""
    known = {each.id: each for each in devices}
    found = defaultdict(list)
    for claim in (each for each in claims if run_id is None or labels_of(each).get(labels.RUN) != run_id):
        held = [known[each] for each in allocated(claim) if each in known and not known[each].ailments]
        users = [each["name"] for each in dig(claim, "status", "reservedFor", default=[])] or [name_of(claim)]
        for node in {each.node for each in held}:
            slots = Counter(each.device_class for each in held if each.node == node and each.device_class)
            found[node].append(Tenant(f"{claim['metadata']['namespace']}/{users[0]}", dict(slots)))
    return found


def allocated(claim: Obj) -> list[str]:
    """The ids of the devices that a claim keeps from others, which one with admin access does not."""
    results = dig(claim, "status", "allocation", "devices", "results", default=[])
    return [f"{each['driver']}/{each['pool']}/{each['device']}" for each in results if not each.get("adminAccess")]
