"""Asking for GPUs through a ResourceClaim."""

from gpucert import labels
from gpucert.inventory.node import GpuNode, Resource
from gpucert.kube.objects import Kind, Obj
from gpucert.parsers.slices import INTEL
from gpucert.run.plan import Plan

_NOT_VFIO = f"!device.attributes['{INTEL}'].driver.contains('vfio')"
"""Intel's class also matches a card that is bound to VFIO, which the driver would take from its virtual machine."""


def kind(plan: Plan, resource: str) -> Kind:
    return Kind(plan.cluster.dra_version or "", resource)


def template(plan: Plan, node: GpuNode, what: str, resource: Resource, count: int, selector: str | None = None) -> Obj:
    expressions = [selector] if selector else []
    if resource.name == INTEL and all("driver" in each.attributes for each in node.devices if each.driver == INTEL):
        expressions.append(_NOT_VFIO)
    request: Obj = {"deviceClassName": resource.name, "allocationMode": "ExactCount", "count": count}
    request["selectors"] = [{"cel": {"expression": each}} for each in expressions]
    flat = (plan.cluster.dra_version or "").endswith("v1beta1")
    spec = {"devices": {"requests": [{"name": "gpus", **(request if flat else {"exactly": request})}]}}
    return {
        "metadata": plan.workspace.metadata(what),
        "spec": {"metadata": {"labels": labels.of_run(plan.workspace.run_id)}, "spec": spec},
    }


def using(template_name: str) -> Obj:
    """The patch that gives a probe the claim."""
    container = {"name": "probe", "resources": {"claims": [{"name": "gpus"}]}}
    claim = {"name": "gpus", "resourceClaimTemplateName": template_name}
    return {"spec": {"resourceClaims": [claim], "containers": [container]}}
