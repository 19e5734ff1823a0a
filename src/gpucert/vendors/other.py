"""The vendors that gpucert knows only by name. Their GPUs are counted, and reported as untested."""

from gpucert.inventory import names, registry
from gpucert.inventory.node import Resource, Sharing
from gpucert.kube.objects import Obj, labels_of
from gpucert.vendors.interface import Vendor


class Other(Vendor):
    name = registry.OTHER
    untested = r"amd\.com/(gpu|[a-z]px_nps\d)|gpu\.amd\.com"

    def described(self, resources: list[Resource], obj: Obj) -> list[Resource]:
        """AMD's labeller goes to every node with a card, whether or not a plugin offers it."""
        if "amd.com/gpu.device-id" not in labels_of(obj) or names.is_gpu("amd.com/gpu"):
            return resources
        offered = any(each.name.startswith("amd.com/") for each in resources)
        return resources if offered else [*resources, Resource("amd.com/gpu", 1, 0, Sharing(), self.name)]


VENDOR = Other()
