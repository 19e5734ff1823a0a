"""How many of a pod's cards can be worked on at once."""

from gpucert.inventory.node import GpuNode
from gpucert.inventory.parts import Room
from gpucert.kube.objects import Obj
from gpucert.probes import manifest

_GIB = 2**30
LANE = Room(cpu=2, memory=4 * _GIB)
"""What one card's programs may use. One thread spins while it waits for the GPU, and its libraries are large."""


def fitting(node: GpuNode, cards: int) -> int:
    """Only in what no other pod has asked for, so that the probe neither slows a tenant nor is slowed by one."""
    return max(1, min(cards, node.room.plus(node.booked, -1).holds(LANE)))


def room_for(lanes: int, template: Obj) -> Obj:
    """The patch that gives a pod's container room for so many."""
    resources = template["spec"]["containers"][0]["resources"]
    asked, allowed = Room.of(resources["requests"]), Room.of(resources["limits"])
    limits = Room(max(allowed.cpu, lanes * LANE.cpu), max(allowed.memory, lanes * LANE.memory))
    requests = Room().plus(asked, lanes)
    return manifest.container_patch(resources={"requests": _amounts(requests), "limits": _amounts(limits)})


def allowed_in(pod: Obj) -> int:
    """A LimitRange, or `patches.pod`, may have lowered the limits again."""
    return max(1, Room.of(pod["spec"]["containers"][0]["resources"]["limits"]).holds(LANE))


def _amounts(room: Room) -> dict[str, str]:
    return {"cpu": f"{round(1000 * room.cpu)}m", "memory": f"{round(room.memory / 2**20)}Mi"}
