"""Where the pods of a run go."""

import functools
from dataclasses import dataclass

from gpucert.config import Config
from gpucert.inventory import registry
from gpucert.inventory.discovery import Cluster
from gpucert.kube.objects import Obj
from gpucert.run.workspace import Workspace

CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class Site:
    """All that a manifest depends on, apart from its node."""

    config: Config
    cluster: Cluster
    workspace: Workspace
    include_cordoned: bool = False

    @functools.cached_property
    def tolerations(self) -> list[Obj]:
        """Those that the user and the vendors add to the manifests' own."""
        configured = [each.model_dump(exclude_none=True) for each in self.config.tolerations]
        keys = [key for vendor in registry.known() for key in vendor.taints]
        usual: list[Obj] = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys]
        return configured + usual + ([CORDON] if self.include_cordoned else [])
