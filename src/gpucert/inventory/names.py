"""What the name of an extended resource, or of a DRA driver, says about what it stands for."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

GPU = "nvidia.com/gpu"
GPU_RESOURCE = re.compile(r"nvidia\.com/(gpu|mig-.+?)(\.shared)?")
"""Not HAMi's `gpumem` and `gpucores`, nor the per-model names of GPUs that go to virtual machines."""

_FOREIGN = re.compile(r"amd\.com/(gpu|[a-z]px_nps\d)|gpu\.intel\.com/(i915|xe)|gpu\.amd\.com")
_MODEL = re.compile(r"(?<![a-z0-9])(g?[abhlptv]\d{1,3}[a-z]{0,2}|rtx|gtx|tesla|geforce|quadro|grid)(?![a-z0-9])", re.I)
_NO_GPU = re.compile(
    r"rdma|sriov|roce|mlnx|mellanox|infiniband|hostdev|nic|rail|efa$|-eni$|ipv4|kubevirt\.io/|fuse|/ib|_vf|/priority"
    r"|gpu\.intel\.com/",
    re.I,
)


def is_gpu(resource: str) -> bool:
    return bool(GPU_RESOURCE.fullmatch(resource))


def among(resource: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(resource, each) for each in patterns)


def is_foreign(resource: str) -> bool:
    """Another vendor's GPU."""
    return bool(_FOREIGN.fullmatch(resource))


def is_no_gpu(resource: str) -> bool:
    return not is_foreign(resource) and bool(_NO_GPU.search(resource))


def is_nvidia_model(resource: str) -> bool:
    return resource.startswith("nvidia.com/") and bool(_MODEL.search(resource))


def sounds_like_a_gpu(resource: str) -> bool:
    return bool(re.search("gpu|cuda", resource, re.I) or _MODEL.search(resource.partition("/")[2]))
