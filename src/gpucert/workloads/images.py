"""Which of a tool's images suits a node. An old card is not a broken card."""

import re
from typing import NamedTuple

from gpucert.config import Config
from gpucert.inventory.node import GPU, GpuNode
from gpucert.outcomes import Untested

Version = tuple[int, ...]


class Needs(NamedTuple):
    key: str
    cuda: Version
    """Of the driver."""
    compute: Version


class Choice(NamedTuple):
    key: str
    """Of `images`."""
    users_own: bool


CHOICES = {
    "rapids": (Needs("rapids", (12, 8), (7, 0)), Needs("rapids_cuda12_0", (12, 0), (7, 0))),
    "triton": (
        Needs("triton", (13, 0), (7, 5)),
        Needs("triton_cuda12", (12, 0), (7, 5)),
        Needs("triton_volta", (12, 0), (7, 0)),
    ),
    "tensorrt": (
        Needs("tensorrt", (13, 0), (7, 5)),
        Needs("tensorrt_cuda12", (12, 0), (7, 5)),
        Needs("tensorrt_volta", (12, 0), (7, 0)),
    ),
    "ollama": (Needs("ollama", (12, 8), (5, 0)), Needs("ollama", (12, 4), (7, 0))),
    "dcgm": (Needs("dcgm", (12, 0), (5, 0)),),
    "nccl": (
        Needs("nccl", (12, 9), (7, 0)),
        Needs("nccl_cuda12_8", (12, 8), (7, 0)),
        Needs("nccl_cuda12_6", (12, 0), (7, 0)),
    ),
}
"""Newest first. A driver runs any CUDA of its own major version, where the image does not insist on more."""

_OLD_CARDS = {
    r"V100|TITAN V\b": (7, 0),
    r"\bP(100|40|4)\b|Quadro P\d|GTX 10\d\d": (6, 0),
    r"\bM(60|40|10)\b": (5, 0),
    r"\bK80\b": (3, 7),
}
"""For nodes without GFD's labels. Any other card counts as new enough."""
_NEW = (99, 0)


def _compute(node: GpuNode, models: list[str]) -> Version:
    labelled = [node.labels.get(f"{GPU}.compute.{part}", "") for part in ("major", "minor")]
    named = [level for pattern, level in _OLD_CARDS.items() if any(re.search(pattern, each) for each in models)]
    return min([*named, tuple(map(int, labelled)) if all(each.isdigit() for each in labelled) else _NEW])


def choose(tool: str, config: Config, node: GpuNode, cuda_version: str | None, models: list[str]) -> Choice:
    """The user's own image for a tool goes to every node."""
    if tool in config.images.model_fields_set:
        return Choice(tool, users_own=True)
    cuda, compute = tuple(map(int, cuda_version.split("."))) if cuda_version else _NEW, _compute(node, models)
    for each in CHOICES[tool]:
        if cuda >= each.cuda and compute >= each.compute:
            return Choice(each.key, users_own=each.key in config.images.model_fields_set)
    what = " and ".join(sorted(set(models)))
    raise Untested(f"no default image suits {what} with a driver for CUDA {cuda_version}; set images.{tool}")
