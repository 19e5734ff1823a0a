"""All the emulated nodes of a sandbox, behind one watch and one kubelet port."""

import asyncio
import contextlib
import os
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path

import aiohttp
from aiohttp import web

from gpucert.errors import GpucertError
from gpucert.sandbox import residents
from gpucert.sandbox.api import NodeApi, Obj, Rejected
from gpucert.sandbox.control_plane import START_SECONDS, ControlPlane
from gpucert.sandbox.images import Images
from gpucert.sandbox.model import Scenario
from gpucert.sandbox.node import Node
from gpucert.sandbox.pod import PodWorker
from gpucert.sandbox.webhooks import Webhook

RENEW_SECONDS = 120
_NOT_READY = "node.kubernetes.io/not-ready"


class Fleet:
    def __init__(self, scenario: Scenario, plane: ControlPlane, folder: Path, tasks: asyncio.TaskGroup) -> None:
        self._scenario, self._plane, self._folder, self._tasks = scenario, plane, folder, tasks
        self._workers: dict[str, PodWorker] = {}
        self._by_name: dict[tuple[str, str], PodWorker] = {}
        self.nodes: dict[str, Node] = {}

    async def start(self, stack: contextlib.AsyncExitStack) -> None:
        plane, scenario = self._plane, self._scenario
        session = aiohttp.ClientSession(
            plane.server,
            headers={"Authorization": f"Bearer {plane.token}"},
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca), limit=32),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**21,
        )
        self._api = api = NodeApi(await stack.enter_async_context(session))
        kubelet = web.Application()
        kubelet.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._log)
        port = await self._serve(stack, kubelet, ssl.CERT_REQUIRED)
        images = Images(self._folder / "images")
        images.build()
        version = (await api.call("GET", "/version"))["gitVersion"]
        for each in scenario.nodes:
            self.nodes[each.name] = Node(api, each, self._folder / "nodes" / each.name, images, port, version)

        await self._until("/api/v1/namespaces/kube-node-lease", bool)
        await asyncio.gather(*(node.register() for node in self.nodes.values()))
        await self._create(residents.prerequisites(scenario))
        if scenario.control_plane.webhooks:
            webhook = Webhook(scenario.control_plane.webhooks)
            registration = webhook.registration(
                await self._serve(stack, webhook.app, ssl.CERT_NONE), plane.ca.read_bytes()
            )
            await api.call("POST", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", registration)
        self._tasks.create_task(self._follow_pods())
        self._tasks.create_task(self._renew_leases())
        for namespace in ("default", "kube-system"):
            await self._until(f"/api/v1/namespaces/{namespace}/serviceaccounts/default", bool)
        await self._create(residents.pods(scenario))
        await self._until("/api/v1/nodes", self._untainted)
        await self._until("/api/v1/namespaces/default/pods?fieldSelector=status.phase=Pending", self._tenants_run)

    def kill_containers(self) -> None:
        for worker in self._workers.values():
            for container in worker.containers.values():
                if container.running:
                    container.kill()

    def _untainted(self, nodes: Obj) -> bool:
        """The API server taints each new node, and the controller manager lifts that."""
        running = (each for each in nodes["items"] if self.nodes[each["metadata"]["name"]].machine.kubelet == "running")
        return not any(taint["key"] == _NOT_READY for each in running for taint in each["spec"].get("taints", []))

    def _tenants_run(self, pending: Obj) -> bool:
        machines = [self.nodes[each["spec"]["nodeName"]].machine for each in pending["items"]]
        return all(each.kubelet == "stopped" or each.runtime == "no-handler" for each in machines)

    async def _until(self, path: str, holds: Callable[[Obj], bool]) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                while not holds(await self._api.call("GET", path, ignore=(404,))):
                    self._plane.raise_if_ended()
                    await asyncio.sleep(0.1 + len(self.nodes) / 1000)
        except TimeoutError:
            raise GpucertError(f"the sandbox did not come up: {path} was not ready after {START_SECONDS} s") from None

    async def _create(self, objects: Iterable[tuple[str, Obj]]) -> None:
        async def create(path: str, body: Obj) -> None:
            for attempts_left in reversed(range(50)):
                try:
                    await self._api.call("POST", path, body)
                    return
                except Rejected as error:  # admission's caches may not have the classes yet
                    if error.status != 403 or not attempts_left:
                        raise
                    await asyncio.sleep(0.1)

        await asyncio.gather(*(create(path, body) for path, body in objects))

    async def _serve(self, stack: contextlib.AsyncExitStack, app: web.Application, clients: ssl.VerifyMode) -> int:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._plane.ca)
        tls.load_cert_chain(self._plane.identity)
        tls.verify_mode = clients
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls, backlog=1024).start()
        return int(runner.addresses[0][1])

    async def _follow_pods(self) -> None:
        async for change, pod in self._api.follow("/api/v1/pods?fieldSelector=spec.nodeName!="):
            meta, node = pod["metadata"], self.nodes.get(pod["spec"].get("nodeName"))
            if meta["uid"] not in self._workers and node and node.machine.kubelet == "running" and change != "DELETED":
                worker = self._workers[meta["uid"]] = self._by_name[meta["namespace"], meta["name"]] = PodWorker(
                    node, pod
                )
                self._tasks.create_task(worker.live())
            if (known := self._workers.get(meta["uid"])) and (change == "DELETED" or "deletionTimestamp" in meta):
                known.delete(meta.get("deletionGracePeriodSeconds", 0))
                if change == "DELETED":
                    del self._workers[meta["uid"]]
                    self._by_name.pop((meta["namespace"], meta["name"]), None)

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS / 2)
            for node in self.nodes.values():
                await node.renew()
                await asyncio.sleep(RENEW_SECONDS / 2 / len(self.nodes))

    async def _log(self, request: web.Request) -> web.Response:
        namespace, pod, name = (request.match_info[key] for key in ("namespace", "pod", "container"))
        worker = self._by_name.get((namespace, pod))
        if not worker or name not in worker.containers:
            raise web.HTTPBadRequest(text=f'container "{name}" in pod "{pod}" is waiting to start: ContainerCreating')
        log = worker.containers[name].log
        with (log if log.exists() else Path(os.devnull)).open("rb") as file:
            data = file.read(int(request.query.get("limitBytes", -1)))
        if tail := request.query.get("tailLines"):
            data = b"".join(data.splitlines(keepends=True)[-int(tail) :])
        return web.Response(body=data, content_type="text/plain")
