"""What the NVIDIA device plugin advertises and the kubelet's device manager hands out."""

from collections import Counter
from dataclasses import dataclass

from gpucert.sandbox.model import Device, Machine

HAMI_SPLIT = 10


class AllocationFailed(Exception):
    pass


@dataclass(frozen=True)
class Slot:
    id: str
    resource: str
    device: Device


def slots(machine: Machine) -> list[Slot]:
    found = []
    for device in machine.devices() if machine.plugin != "absent" else ():
        mixed = device.profile and machine.mig_strategy == "mixed"
        resource = f"nvidia.com/mig-{device.profile}" if mixed else "nvidia.com/gpu"
        if machine.stack == "hami":
            found += [Slot(f"{device.uuid}-{n}", resource, device) for n in range(HAMI_SPLIT)]
        elif sharing := machine.stale_sharing or machine.sharing:
            resource += ".shared" if sharing.rename else ""
            found += [Slot(f"{device.uuid}::{n}", resource, device) for n in range(sharing.replicas)]
        else:
            found.append(Slot(device.uuid, resource, device))
    return found


def healthy(machine: Machine, slot: Slot) -> bool:
    return machine.plugin == "running" and machine.allocator != "withholds" and slot.device.state.healthy


class DeviceManager:
    def __init__(self) -> None:
        self._held: dict[str, str] = {}
        """The UID of the pod that has each slot."""

    def allocate(self, machine: Machine, pod: str, resource: str, number: int) -> list[str]:
        """The UUIDs for a container, from the devices with the fewest slots taken."""
        candidates = [each for each in slots(machine) if each.resource == resource and healthy(machine, each)]
        free = [each for each in candidates if each.id not in self._held and machine.allocator != "keeps-deleted"]
        if len(free) < number:
            raise AllocationFailed(
                f"requested number of devices unavailable for {resource}. Requested: {number}, Available: {len(free)}"
            )
        sharing = machine.stale_sharing or machine.sharing
        if number > 1 and sharing and machine.stack == "gke":
            raise AllocationFailed(f"rpc error: code = Unknown desc = invalid request for sharing GPU, found {number}")
        if number > 1 and sharing and (sharing.fail_requests_greater_than_one or sharing.strategy == "mps"):
            raise AllocationFailed(
                "rpc error: code = Unknown desc = invalid allocation request for "
                f'"{resource}": invalid request: maximum request size for shared resources is 1; found {number}'
            )
        taken = Counter(each.device.uuid for each in candidates if each.id in self._held)
        chosen = []
        for _ in range(number):
            free.remove(slot := min(free, key=lambda each: taken[each.device.uuid]))
            taken[slot.device.uuid] += 1
            self._held[slot.id] = pod
            chosen.append(slot.device.uuid)
        if machine.allocator == "double-books" and number == 1:
            return [candidates[0].device.uuid]
        return list(dict.fromkeys(chosen))

    def release(self, pod: str) -> None:
        self._held = {slot: holder for slot, holder in self._held.items() if holder != pod}
