"""An emulated node: its Node object, its Lease, and the state that its pods share."""

from dataclasses import dataclass, field
from pathlib import Path

from gpucert.sandbox import node_object, tools
from gpucert.sandbox.api import NodeApi, Obj, now
from gpucert.sandbox.devices import DeviceManager
from gpucert.sandbox.images import Images
from gpucert.sandbox.model import Machine

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


@dataclass
class Node:
    api: NodeApi
    machine: Machine
    folder: Path
    images: Images
    port: int
    version: str
    devices: DeviceManager = field(default_factory=DeviceManager)
    pulled: set[str] = field(default_factory=set)
    _described: Machine | None = None

    async def register(self) -> None:
        machine = self.machine
        body = {
            "metadata": {"name": machine.name, "labels": node_object.labels(machine)},
            "spec": {"taints": machine.taints, "unschedulable": machine.cordoned},
            "status": self._status(),
        }
        await self.api.call("POST", "/api/v1/nodes", body)
        await self.api.call("POST", _LEASES, {"metadata": {"name": machine.name}, "spec": self._lease()})

    async def become(self, machine: Machine) -> None:
        gone = dict.fromkeys(node_object.labels(self.machine))
        self.machine, path = machine, f"/api/v1/nodes/{machine.name}"
        await self.api.call("PATCH", path, {"metadata": {"labels": gone | node_object.labels(machine)}})
        await self.api.call("PATCH", f"{path}/status", {"status": self._status()})

    async def renew(self) -> None:
        if self.machine.kubelet == "running":
            await self.api.call("PATCH", f"{_LEASES}/{self.machine.name}", {"spec": self._lease()}, ignore=(403, 404))

    def gpu_folder(self) -> Path:
        if self._described is not self.machine:
            tools.describe(self.machine, self.folder / "gpus")
            self._described = self.machine
        return self.folder / "gpus"

    def _status(self) -> Obj:
        return node_object.status(self.machine, self.port, self.version)

    def _lease(self) -> Obj:
        return {"holderIdentity": self.machine.name, "leaseDurationSeconds": 600, "renewTime": now(".%f")}
