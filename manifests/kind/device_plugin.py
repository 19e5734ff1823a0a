"""A device plugin that offers a real kubelet simulated GPUs: `device_plugin.py FOLDER`.

`FOLDER/plugin.json` says what to offer and what to mount into containers, and may change at any time. The folder must
have the same path on the node.
"""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

SOCKETS = Path("/var/lib/kubelet/device-plugins")
SOCKET = "stand-in-gpus.sock"

messages, services = grpc.protos_and_services("device_plugin.proto")


class Plugin:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _settings(self) -> Any:
        return json.loads((self._folder / "plugin.json").read_text())

    def GetDevicePluginOptions(self, request: Any, context: Any) -> Any:
        return messages.Nothing()

    def ListAndWatch(self, request: Any, context: Any) -> Iterator[Any]:
        offered = None
        while context.is_active():
            if (devices := self._settings()["devices"]) != offered:
                offered = devices
                yield messages.Devices(devices=devices)
            time.sleep(0.2)

    def Allocate(self, request: Any, context: Any) -> Any:
        settings = self._settings()
        if settings["refusal"]:
            context.abort(grpc.StatusCode.UNKNOWN, settings["refusal"])
        mounts = [
            {"inside": inside, "outside": str(self._folder / name), "read_only": True}
            for inside, name in settings["mounts"].items()
        ]
        grants = []
        for container in request.containers:
            uuids = dict.fromkeys(each.partition("::")[0] for each in container.ids)
            environment = {"NVIDIA_VISIBLE_DEVICES": ",".join(uuids), "SIMULATED_GPUS": "/simulated-gpus"}
            grants.append({"environment": environment, "mounts": mounts})
        return messages.Grants(containers=grants)


def main(folder: str) -> None:
    (SOCKETS / SOCKET).unlink(missing_ok=True)
    server = grpc.server(ThreadPoolExecutor(4))
    services.add_DevicePluginServicer_to_server(Plugin(Path(folder)), server)
    server.add_insecure_port(f"unix://{SOCKETS / SOCKET}")
    server.start()
    with grpc.insecure_channel(f"unix://{SOCKETS}/kubelet.sock", [("grpc.default_authority", "localhost")]) as channel:
        plugin = messages.Plugin(version="v1beta1", socket=SOCKET, resource="nvidia.com/gpu")
        services.RegistrationStub(channel).Register(plugin, wait_for_ready=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(sys.argv[1])
