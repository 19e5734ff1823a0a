"""Room for a pod that runs a CUDA process on each of its devices at once."""

from kubernetes.utils.quantity import parse_quantity

from gpucert.kube.objects import Obj
from gpucert.probes import manifest

_EACH = {"cpu": (1, ""), "memory": (2, "Gi")}
"""A process spins on a core while it waits for its GPU, and has a context and libraries of its own in memory."""


def for_processes(number: int, *layers: str) -> Obj:
    """The patch that raises the limits of a pod made of `layers`, where they are too low.

    The requests stay, so that the pod still fits on a node whose processors are all booked.
    """
    limits = manifest.layered(layers)["spec"]["containers"][0]["resources"]["limits"]
    needed = {name: f"{number * amount}{unit}" for name, (amount, unit) in _EACH.items()}
    raised = {name: max(limits[name], needed[name], key=parse_quantity) for name in needed}
    return manifest.container_patch(resources={"limits": raised})
