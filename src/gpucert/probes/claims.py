"""Asking for GPUs through a ResourceClaim."""

import json
from collections.abc import Iterator

from kubernetes.utils.quantity import parse_quantity

from gpucert.inventory.node import GpuNode, Resource
from gpucert.kube import labels
from gpucert.kube.objects import Kind, Obj
from gpucert.parsers.slices import INTEL, NVIDIA, Device
from gpucert.run.site import Site

MOST_DEVICES = 32
"""In one claim. A pod may have several."""
_NVIDIA = f"device.attributes['{NVIDIA}']"
_NOT_VFIO = f"!device.attributes['{INTEL}'].driver.contains('vfio')"
"""Intel's class also matches a card that is bound to VFIO, which the driver would take from its virtual machine."""


def kind(site: Site, resource: str) -> Kind:
    return Kind(site.cluster.dra_version or "", resource)


def template(site: Site, node: GpuNode, what: str, resource: Resource, count: int, selector: str | None = None) -> Obj:
    devices = [each for each in node.devices if each.device_class == resource.name]
    request: Obj = {"deviceClassName": resource.name, "allocationMode": "ExactCount", "count": count}
    expressions = [*filter(None, [selector]), *_narrowing(node, resource, devices)]
    request["selectors"] = [{"cel": {"expression": each}} for each in expressions]
    constraints = []
    if node.open_to_tenants(resource):
        constraints = [{"distinctAttribute": f"{NVIDIA}/uuid"}]
    elif shares := [each.shares for each in devices if each.shares]:  # all of a device, so that no tenant joins
        common = set(shares[0]).intersection(*shares)
        whole = {key: min((each[key] for each in shares), key=parse_quantity) for key in sorted(common)}
        request["capacity"] = {"requests": whole}
    flat = (site.cluster.dra_version or "").endswith("v1beta1")
    requests = [{"name": "gpus", **(request if flat else {"exactly": request})}]
    spec = {"devices": {"requests": requests, "constraints": constraints}}
    return {
        "metadata": site.workspace.metadata(what),
        "spec": {"metadata": {"labels": labels.of_run(site.workspace.run_id)}, "spec": spec},
    }


def _narrowing(node: GpuNode, resource: Resource, devices: list[Device]) -> Iterator[str]:
    """Selectors that keep a claim to the devices that gpucert counted as free."""
    if resource.name == INTEL and all("driver" in each.attributes for each in devices):
        yield _NOT_VFIO
    if held := [each.attributes["uuid"] for each in node.held_devices if each.shares and "uuid" in each.attributes]:
        yield f"!('uuid' in {_NVIDIA}) || !({_NVIDIA}.uuid in {json.dumps(held)})"
    if resource.is_mig and any(each.siblings for each in node.devices):
        chosen = [f"{each.card} {each.attributes.get('profile')}" for each in devices]
        yield f"({_NVIDIA}.parentUUID + ' ' + {_NVIDIA}.profile) in {json.dumps(chosen)}"


def using(*template_names: str) -> Obj:
    """The patch that gives a probe the claims."""
    names = {f"gpus{number or ''}": each for number, each in enumerate(template_names)}
    container = {"name": "probe", "resources": {"claims": [{"name": name} for name in names]}}
    claims = [{"name": name, "resourceClaimTemplateName": each} for name, each in names.items()]
    return {"spec": {"resourceClaims": claims, "containers": [container]}}
