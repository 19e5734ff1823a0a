"""The floor: the least that any tool must do to run gpucert's probe pod on every node.

It creates the namespace and the pods, watches them, reads their logs, deletes them, and sees the namespace go.
Usage: floor.py JOB.json, which `contenders.py` writes.
"""

import asyncio
import json
import ssl
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import aiohttp

Obj = dict[str, Any]


async def create(api: aiohttp.ClientSession, path: str, body: Obj) -> Obj:
    while True:
        async with api.post(path, json=body) as response:
            answer: Obj = await response.json()
        if response.ok:
            return answer
        if "service account" not in answer["message"] and "no PriorityClass" not in answer["message"]:
            sys.exit(answer["message"])
        await asyncio.sleep(0.02)


async def send(api: aiohttp.ClientSession, method: str, path: str) -> str:
    async with api.request(method, path, raise_for_status=True) as response:
        return await response.text()


async def changes(api: aiohttp.ClientSession, path: str, since: Obj) -> AsyncIterator[tuple[str, Obj]]:
    while True:
        query = {"watch": "true", "resourceVersion": since["metadata"]["resourceVersion"]}
        async with api.get(path, params=query, raise_for_status=True) as response:
            async for line in response.content:
                change = json.loads(line)
                yield change["type"], (since := change["object"])


async def run(api: aiohttp.ClientSession, job: Obj) -> None:
    namespace = f"/api/v1/namespaces/{job['namespace']['metadata']['name']}"
    classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
    await create(api, "/api/v1/namespaces", job["namespace"])
    await create(api, classes, job["class"])
    await create(api, f"{namespace}/configmaps", job["scripts"])
    first = await create(api, f"{namespace}/pods", job["pods"][0])

    async def start(pods: list[Obj]) -> None:
        while pods:
            await create(api, f"{namespace}/pods", pods.pop())

    async def finish(name: str) -> None:
        if (await send(api, "GET", f"{namespace}/pods/{name}/log")).count("Test PASSED") != job["gpus"]:
            sys.exit(f"{name} did not compute on every GPU")
        await send(api, "DELETE", f"{namespace}/pods/{name}")

    running, rest = {each["metadata"]["name"] for each in job["pods"]}, job["pods"][1:]
    async with asyncio.TaskGroup() as tasks:
        for _ in range(16):
            tasks.create_task(start(rest))
        async for _, pod in changes(api, f"{namespace}/pods", first):
            if pod["status"]["phase"] in ("Succeeded", "Failed") and (name := pod["metadata"]["name"]) in running:
                running.remove(name)
                tasks.create_task(finish(name))
                if not running:
                    break

    leaving = json.loads(await send(api, "DELETE", namespace))
    await send(api, "DELETE", f"{classes}/{job['class']['metadata']['name']}")
    async for kind, gone in changes(api, "/api/v1/namespaces", leaving):
        if kind == "DELETED" and gone["metadata"]["uid"] == leaving["metadata"]["uid"]:
            return


async def main(job: Obj) -> None:
    async with aiohttp.ClientSession(
        job["server"],
        headers={"Authorization": f"Bearer {job['token']}"},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=job["ca"]), limit=32),
        timeout=aiohttp.ClientTimeout(),
    ) as api:
        await run(api, job)


if __name__ == "__main__":
    asyncio.run(main(json.loads(Path(sys.argv[1]).read_text())))
