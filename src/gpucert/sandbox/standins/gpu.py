"""The modelled GPU that a stand-in computes on, as `gpucert.sandbox.tools` describes it."""

import functools
import hashlib
import json
import os
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

NOISE = 0.01


@functools.cache
def machine() -> dict[str, Any]:
    return dict(json.loads(Path(os.environ["SIMULATED_GPUS"], "workloads.json").read_text(encoding="utf-8")))


def image_tag() -> str:
    return os.environ["SIMULATED_IMAGE"].rpartition(":")[2]


def driver_too_old(cuda: int) -> bool:
    return int(machine()["cuda"].partition(".")[0]) < cuda


class Gpu:
    def __init__(self, uuid: str) -> None:
        self.facts = machine()["devices"][uuid]
        self.uuid, self.card, self.model = uuid, self.facts["card"], self.facts["model"]
        self.cuda_uuid = "GPU-" + uuid[4:]
        self.wrong = "wrong" in (self.facts["kernels"], self.facts["under_load"])
        capped = os.environ.get("CUDA_DEVICE_MEMORY_LIMIT_0", "").removesuffix("m")
        self.full = self.facts["under_load"] == "no-memory" or (capped.isdigit() and int(capped) < 2048)
        self.drift()

    def drift(self) -> None:
        """Begin a new stretch of time, with noise of its own."""
        self.speed: float = self.facts["speed"] * self.facts["share"] * random.gauss(1, NOISE)

    def launch(self) -> None:
        if "hang" in (self.facts["kernels"], self.facts["under_load"]):
            time.sleep(3600)

    def rate(self, what: str) -> float:
        return float(machine()["pace"][what]) * self.speed

    def inference_ms(self, precision: str, batch: int) -> float:
        fixed, each = machine()["pace"][f"{precision}_ms"]
        return float((fixed + each * batch) / self.speed / (self.facts["fp16_speed"] if precision == "fp16" else 1))


def allocated() -> list[Gpu]:
    return [Gpu(each) for each in os.environ["NVIDIA_VISIBLE_DEVICES"].split(",") if each in machine()["devices"]]


def visible() -> list[Gpu]:
    """What CUDA enumerates."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or machine()["cuda_in_workloads"] == "first-gpu-only":
        return allocated()[: 1 if chosen else None]
    return [each for each in allocated() if each.uuid in chosen.split(",")]


def falls_back() -> bool:
    return bool(machine()["cuda_in_workloads"] == "cpu-fallback")


def remembered(key: bytes, compute: Callable[[], list[Any]]) -> list[Any]:
    """The same sum is asked of every GPU of a sandbox, so it is worked out once."""
    path = Path(os.environ["SIMULATED_CACHE"], hashlib.sha256(key).hexdigest())
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(compute()), encoding="utf-8")
        draft.replace(path)
    return list(json.loads(path.read_text(encoding="utf-8")))
