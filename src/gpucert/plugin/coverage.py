"""Counting a node's GPUs, from what the API says and what probes saw."""

from collections.abc import Collection

from gpucert.inventory.node import GpuNode
from gpucert.model.results import Gpu, NodeResult, Sighting

VENDORS = ("nvidia", "intel", "other")
_NAMES = {"nvidia": "NVIDIA", "intel": "Intel"}


def count(node: GpuNode, sightings: list[Sighting], vendors: Collection[str] | None = None) -> NodeResult:
    """The API's count stands for those of `vendors` whose GPUs no probe saw."""
    listed = {"nvidia": node.cards, "intel": node.intel_gpus, "other": node.foreign_gpus}
    found = {vendor: listed[vendor] for vendor in (VENDORS if vendors is None else vendors)}
    gpus: dict[str, Gpu] = {}
    for vendor in dict.fromkeys(each.vendor for each in sightings):
        own = [each for each in sightings if each.vendor == vendor]
        seen = sorted((gpu for each in own for gpu in each.gpus), key=lambda gpu: (gpu.uuid, gpu.tested))
        merged = {gpu.uuid: gpu for gpu in seen}
        found[vendor] = max(len(merged), *(each.gpus_found for each in own))
        gpus |= merged
    holders = [holder for each in sightings for holder in each.holders] if sightings else node.holders
    return NodeResult(
        name=node.name,
        gpus_found=sum(found.values()),
        gpus=list(gpus.values()),
        left_out={
            _NAMES.get(vendor) or node.foreign[0].name: number
            for vendor, number in listed.items()
            if number and vendor not in found
        },
        holders=list(dict.fromkeys(holders)),
        machine=node.system.get("systemUUID"),
        driver=next((gpu.driver for s in sightings if s.vendor == "nvidia" for gpu in s.gpus), node.labelled_driver),
        kernel=node.system.get("kernelVersion"),
        kubelet=node.system.get("kubeletVersion"),
        runtime=node.system.get("containerRuntimeVersion"),
        operator=node.operator_version,
    )
