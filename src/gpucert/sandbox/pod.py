"""A kubelet's part in one pod's life: admission, pulling, running, status, events and graceful deletion.

`tests/test_contract.py` holds this to what a real kubelet does.
"""

import asyncio
import base64
import contextlib
import hashlib
import shutil
import time
from pathlib import Path

from gpucert.sandbox.api import Obj, now
from gpucert.sandbox.container import Container
from gpucert.sandbox.devices import AllocationFailed
from gpucert.sandbox.node import Node

_NVML_ERRORS = {"mismatched": "driver/library version mismatch", "missing": "driver not loaded"}
_GONE = (403, 404, 409, 422)
"""The pod or its namespace went while this was on its way."""


class PodWorker:
    def __init__(self, node: Node, pod: Obj) -> None:
        self._node, self._spec, self._meta = node, pod["spec"], pod["metadata"]
        self._namespace = f"/api/v1/namespaces/{self._meta['namespace']}"
        self._path = f"{self._namespace}/pods/{self._meta['name']}"
        self._home = node.folder / self._meta["uid"]
        self._started = now()
        self._states: dict[str, Obj] = {
            each["name"]: _waiting("ContainerCreating") for each in self._spec["containers"]
        }
        self._ready: set[str] = set()
        self._ending: Obj = {}
        self._deleted = asyncio.Event()
        self._grace = float(self._spec.get("terminationGracePeriodSeconds", 30))
        self._posting = asyncio.Lock()
        self._posted: Obj = {}
        self.containers: dict[str, Container] = {}

    def delete(self, grace: float) -> None:
        self._grace = grace
        self._deleted.set()

    async def live(self) -> None:
        node, uid = self._node, self._meta["uid"]
        try:
            gpus = {each["name"]: self._allocate(each) for each in self._spec["containers"]}
        except AllocationFailed as error:
            node.devices.release(uid)
            message = f"Allocate failed due to {error}, which is unexpected"
            await self._event("Warning", "UnexpectedAdmissionError", message)
            status = {
                "phase": "Failed",
                "reason": "UnexpectedAdmissionError",
                "message": f"Pod was rejected: {message}",
            }
            await self._patch(status)
        else:
            await self._run_to_its_end(gpus)
            if not (node.machine.allocator == "leaks" and self._deleted.is_set()):
                node.devices.release(uid)
            await self._post()
        await self._deleted.wait()
        await node.api.call(
            "DELETE", self._path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}, ignore=_GONE
        )
        shutil.rmtree(self._home, ignore_errors=True)

    def _allocate(self, container: Obj) -> list[str]:
        limits = container.get("resources", {}).get("limits", {})
        return [
            uuid
            for resource, amount in limits.items()
            if resource.startswith("nvidia.com/") and int(amount)
            for uuid in self._node.devices.allocate(self._node.machine, self._meta["uid"], resource, int(amount))
        ]

    async def _run_to_its_end(self, gpus: dict[str, list[str]]) -> None:
        work, deletion = asyncio.create_task(self._run(gpus)), asyncio.create_task(self._deleted.wait())
        deadline = self._spec.get("activeDeadlineSeconds")
        done, _ = await asyncio.wait([work, deletion], timeout=deadline, return_when=asyncio.FIRST_COMPLETED)
        deletion.cancel()
        if work in done:
            return work.result()
        while self._node.machine.runtime == "never-stops" or self._node.machine.kubelet == "stopped":
            await asyncio.sleep(0.2)
        if not done:
            message = "Pod was active on the node longer than the specified deadline"
            self._ending = {"phase": "Failed", "reason": "DeadlineExceeded", "message": message}
            await self._event("Normal", "DeadlineExceeded", message)
        work.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await work
        for name, state in self._states.items():
            if "running" in state:
                await self._event("Normal", "Killing", f"Stopping container {name}")
                await self.containers[name].stop(self._grace)
                await self._record_exit(name)
            elif "waiting" in state:
                if name in self.containers:
                    self.containers[name].kill()
                self._states[name] = _terminated(137, "ContainerStatusUnknown")
        return None

    async def _run(self, gpus: dict[str, list[str]]) -> None:
        await self._post()
        handler = self._spec.get("runtimeClassName")
        if handler and self._node.machine.runtime == "no-handler":
            reason = f'failed to get sandbox runtime: no runtime for "{handler}" is configured'
            message = f"Failed to create pod sandbox: rpc error: code = Unknown desc = {reason}"
            await self._event("Warning", "FailedCreatePodSandBox", message)
            await asyncio.Event().wait()
        volumes = {each["name"]: await self._volume(each) for each in self._spec.get("volumes", [])}
        self._home.mkdir(parents=True, exist_ok=True)
        await asyncio.gather(*(self._container(each, volumes, gpus[each["name"]]) for each in self._spec["containers"]))

    async def _volume(self, volume: Obj) -> Path:
        if source := volume.get("hostPath", {}).get("path") or volume.get("persistentVolumeClaim", {}).get("claimName"):
            while source not in self._node.machine.volumes:
                await self._event("Warning", "FailedMount", f'MountVolume.SetUp failed for volume "{volume["name"]}"')
                await asyncio.sleep(2)
            return Path(self._node.machine.volumes[source])
        folder: Path = self._home / "volumes" / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        if name := volume.get("configMap", {}).get("name"):
            while not (
                found := await self._node.api.call("GET", f"{self._namespace}/configmaps/{name}", ignore=(404,))
            ):
                message = f'MountVolume.SetUp failed for volume "{volume["name"]}" : configmap "{name}" not found'
                await self._event("Warning", "FailedMount", message)
                await asyncio.sleep(2)
            for key, text in found.get("data", {}).items():
                (folder / key).write_text(text, encoding="utf-8")
            for key, encoded in found.get("binaryData", {}).items():
                (folder / key).write_bytes(base64.b64decode(encoded))
        return folder

    async def _container(self, spec: Obj, volumes: dict[str, Path], gpus: list[str]) -> None:
        name, machine = spec["name"], self._node.machine
        await self._pull(name, spec["image"])
        folders = {each["mountPath"]: volumes[each["name"]] for each in spec.get("volumeMounts", [])}
        images, image, injected = self._node.images, spec["image"], self._injected(gpus)
        environment = images.environment(image, self._home, with_driver=bool(injected)) | injected
        container = Container(spec, folders | images.folders(image), environment, images.entry_point(image), self._home)
        self.containers[name] = container
        await self._event("Normal", "Created", f"Created container: {name}")
        try:
            if injected and (error := _NVML_ERRORS.get(machine.kernel_module)):
                raise OSError(f"nvidia-container-cli: initialization error: nvml error: {error}: unknown")
            await container.start()
        except OSError as error:
            message = (
                f"failed to create containerd task: failed to create shim task: OCI runtime create failed: {error}"
            )
            self._states[name] = _terminated(128, "StartError", message=message, startedAt="1970-01-01T00:00:00Z")
            return await self._event("Warning", "Failed", f"Error: {message}")
        self._states[name] = {"running": {"startedAt": now()}}
        await self._event("Normal", "Started", f"Started container {name}")
        command = spec.get("readinessProbe", {}).get("exec", {}).get("command")
        while command and container.running and not await container.succeeds(command):
            await self._post()
            await asyncio.sleep(0.1)
        self._ready.add(name)
        if container.running or not command:
            await self._post()
        await self._record_exit(name)
        if any("terminated" not in state for state in self._states.values()):
            await self._post()
        return None

    def _injected(self, gpus: list[str]) -> dict[str, str]:
        """What the container toolkit adds, if the pod goes through it."""
        machine = self._node.machine
        through_toolkit = machine.runtime_class in (None, self._spec.get("runtimeClassName"))
        if not (gpus and through_toolkit) or machine.runtime == "no-injection":
            return {}
        if machine.runtime == "exposes-all":
            gpus = [each.uuid for each in machine.devices()]
        return {
            "SIMULATED_GPUS": str(self._node.gpu_folder()),
            "NVIDIA_VISIBLE_DEVICES": ",".join(gpus[:-1] if machine.runtime == "drops-a-gpu" else gpus),
        }

    async def _pull(self, name: str, image: str) -> None:
        if image in self._node.pulled:
            return await self._event("Normal", "Pulled", f'Container image "{image}" already present on machine')
        await self._event("Normal", "Pulling", f'Pulling image "{image}"')
        while not self._node.images.can_pull(self._node.machine, image):
            message = f'rpc error: code = NotFound desc = failed to pull and unpack image "{image}": {image}: not found'
            await self._event("Warning", "Failed", f'Failed to pull image "{image}": {message}')
            self._states[name] = _waiting("ErrImagePull", message=message)
            await self._post()
            await asyncio.sleep(10)
        seconds = self._node.machine.pull_seconds if self._node.images.is_probe(image) else 0
        await asyncio.sleep(seconds)
        self._node.pulled.add(image)
        return await self._event("Normal", "Pulled", f'Successfully pulled image "{image}" in {seconds:g}s')

    async def _record_exit(self, name: str) -> None:
        code = await self.containers[name].exit_code()
        self.containers[name].reap()
        started = self._states[name]["running"]["startedAt"]
        self._states[name] = _terminated(code, "Error" if code else "Completed", startedAt=started)

    async def _post(self) -> None:
        async with self._posting:
            if (status := self._status()) != self._posted:
                await self._patch(status)
                self._posted = status

    def _status(self) -> Obj:
        states = self._states.values()
        if all("terminated" in each for each in states):
            phase = "Failed" if any(each["terminated"]["exitCode"] for each in states) else "Succeeded"
        else:
            phase = "Pending" if any("waiting" in each for each in states) else "Running"
        ready = {name: name in self._ready and "running" in state for name, state in self._states.items()}
        conditions = {"Initialized": True, "Ready": all(ready.values()), "ContainersReady": all(ready.values())}
        return {
            "phase": phase,
            "startTime": self._started,
            "conditions": [{"type": kind, "status": str(value)} for kind, value in conditions.items()],
            "containerStatuses": [
                {
                    "name": each["name"],
                    "image": each["image"],
                    "imageID": _image_id(each["image"]),
                    "state": self._states[each["name"]],
                    "ready": ready[each["name"]],
                    "restartCount": 0,
                }
                for each in self._spec["containers"]
            ],
            **self._ending,
        }

    async def _patch(self, status: Obj) -> None:
        if self._node.machine.kubelet == "running":
            body = {"metadata": {"uid": self._meta["uid"]}, "status": status}
            await self._node.api.call("PATCH", f"{self._path}/status", body, ignore=_GONE)

    async def _event(self, kind: str, reason: str, message: str) -> None:
        about = {key: self._meta[key] for key in ("name", "namespace", "uid")}
        body = {
            "metadata": {"name": f"{self._meta['name']}.{time.time_ns():x}"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "source": {"component": "kubelet", "host": self._node.machine.name},
            "type": kind,
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }
        await self._node.api.call("POST", f"{self._namespace}/events", body, ignore=_GONE)


def _image_id(image: str) -> str:
    return f"{image.rsplit(':', 1)[0]}@sha256:{hashlib.sha256(image.encode()).hexdigest()}"


def _waiting(reason: str, **more: str) -> Obj:
    return {"waiting": {"reason": reason, **more}}


def _terminated(code: int, reason: str, **more: str) -> Obj:
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": now(), **more}}
