"""The DRA drivers of Intel and NVIDIA: their classes, their slices, and what a claim brings into a container."""

from collections.abc import Iterator

from gpucert.sandbox.api import Obj
from gpucert.sandbox.injection import Grant
from gpucert.sandbox.model import CARDS, Device, Machine, Scenario

INTEL, NVIDIA = "gpu.intel.com", "gpu.nvidia.com"
BETAS = {"1.32": "resource.k8s.io/v1beta1", "1.33": "resource.k8s.io/v1beta2"}
"""The releases in which DRA has to be switched on."""


def api_path(kubernetes: str) -> str:
    return f"/apis/{BETAS.get(kubernetes, 'resource.k8s.io/v1')}"


def _address(index: int) -> str:
    return f"0000:{3 + index:02x}:00.0"


def _intel_name(index: int) -> str:
    return _address(index).replace(":", "-").replace(".", "-") + "-0xe211"


def _nvidia_name(device: Device, number: int) -> str:
    return f"gpu-{device.index}" + (f"-mig-{device.profile.replace('.', '')}-{number}" if device.profile else "")


def _attributes(values: dict[str, str]) -> Obj:
    return {key: {"string": value} for key, value in values.items()}


def _intel_devices(machine: Machine) -> Iterator[tuple[str, Obj]]:
    for index in range(machine.intel_gpus if machine.intel != "driver-down" else 0):
        attributes = {
            "driver": "xe",
            "model": "Unknown",
            "pciId": "0xe211",
            "health": "Unhealthy" if machine.intel == "unhealthy" and not index else "Healthy",
            "resource.kubernetes.io/pciBusID": _address(index),
        }
        capacity = {"memory": {"value": "0"}, "millicores": {"value": "1k"}}
        yield _intel_name(index), {"attributes": _attributes(attributes), "capacity": capacity}


def _nvidia_devices(machine: Machine) -> Iterator[tuple[str, Obj]]:
    card = CARDS[machine.card]
    for number, each in enumerate(machine.devices() if machine.stack == "dra" else ()):
        published = f"{each.uuid[:-4]}dead" if machine.dra == "old-slices" else each.uuid
        attributes = {"type": "gpu", "uuid": published, "productName": card.name}
        if each.profile:
            attributes |= {"type": "mig", "profile": each.profile, "parentUUID": each.card_uuid}
        capacity = {"memory": {"value": f"{each.mig_memory_mib or card.memory_mib}Mi"}}
        yield _nvidia_name(each, number), {"attributes": _attributes(attributes), "capacity": capacity}


def objects(scenario: Scenario) -> Iterator[tuple[str, Obj]]:
    path = api_path(scenario.kubernetes)
    classes: dict[str, str] = {}
    for machine in scenario.nodes:
        if machine.intel_gpus:
            classes |= dict.fromkeys((INTEL, "gpu-vfio.intel.com"), f"device.driver == '{INTEL}'")
        if machine.stack == "dra":
            of_type = f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == "
            classes |= {NVIDIA: of_type + "'gpu'", "mig.nvidia.com": of_type + "'mig'"}
        for driver, found in ((INTEL, _intel_devices(machine)), (NVIDIA, _nvidia_devices(machine))):
            if devices := [{"name": k, **({"basic": v} if path.endswith("v1beta1") else v)} for k, v in found]:
                pool = {"name": machine.name, "generation": 1, "resourceSliceCount": 1}
                spec = {"driver": driver, "nodeName": machine.name, "pool": pool, "devices": devices}
                yield f"{path}/resourceslices", {"metadata": {"name": f"{machine.name}-{driver}"}, "spec": spec}
    for name, expression in classes.items():
        spec = {"selectors": [{"cel": {"expression": expression}}]}
        yield f"{path}/deviceclasses", {"metadata": {"name": name}, "spec": spec}


def prepare(machine: Machine, results: list[Obj], grant: Grant) -> None:
    """Add the devices of a claim's allocation to a container's."""
    names = {each["device"] for each in results}
    grant.claimed += [
        f"{'intel.com' if each['driver'] == INTEL else 'nvidia.com'}/gpu={each['device']}" for each in results
    ]
    shift = machine.dra == "wrong-device"
    for index in range(machine.intel_gpus):
        if _intel_name(index) in names or (machine.dra == "exposed" and not results):
            given = index + shift  # the host's first card is its management console's
            by_path = [f"by-path/pci-{_address(given)}-{kind}" for kind in ("card", "render")]
            grant.dri += [f"card{given + 1}", f"renderD{128 + given}", *by_path]
    devices = machine.devices() if results else []
    chosen = [number for number, each in enumerate(devices) if _nvidia_name(each, number) in names]
    grant.gpus += [devices[number - shift].uuid for number in chosen]
