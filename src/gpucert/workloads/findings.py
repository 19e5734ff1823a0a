"""The faults that real workloads meet, and the messages that give them away."""

import re

from gpucert.diagnosis import rules
from gpucert.outcomes import ClusterFault, Finding, Problem
from gpucert.text import excerpt
from gpucert.workloads.images import Choice

_READ_LOG = "Read the probe's log in the Allure results; on {node}: dmesg | grep -i xid"

CRASHED = Finding("workload", "A workload fails on a GPU that passes vectoradd", _READ_LOG)
HUNG = Finding("workload", "A workload hangs on a GPU", "On {node}: dmesg | grep -i -e xid -e nvrm")
ON_CPU = Finding(
    "workload",
    "A workload does not run on the GPU that it was given",
    "Read the probe's log in the Allure results; check that the image suits the driver of {node}",
)
WRONG_NUMBERS = Finding(
    "hardware", "A GPU computes wrong results under load", "kubectl cordon {node}; then on it: dcgmi diag -r 3"
)
NO_MEMORY = Finding(
    "workload",
    "A workload runs out of GPU memory",
    "On {node}: nvidia-smi, for a process that holds memory outside Kubernetes; else choose a smaller batch or model",
)
NO_MODEL = Finding(
    "workload",
    "A model cannot be fetched, or is not the one that the config names",
    "Check `model` or `llm.model` in the config, and that pods on {node} reach its source",
)
NO_ENGINE = Finding("workload", "TensorRT cannot build an engine", _READ_LOG)

_NO_MEMORY = re.compile(r"out of memory|OutOfMemory|cudaErrorMemoryAllocation|Failed to allocate memory", re.I)
_UNSUITED = re.compile(r"Target GPU SM \d+ is not supported|forward compatibility was attempted")
_OLD_DRIVER = "driver version is insufficient"
"""A missing driver says so too. Under a default image, which was chosen to suit the driver, it is a fault."""
_ERROR_LINE = re.compile(r"^.*(?:error|\[E\]|UNAVAILABLE|fail|NCCL WARN).*$|^E\d{4} .*$", re.I | re.M)


def explain(name: str, output: str, exit_code: int, otherwise: Finding, image: Choice) -> Problem:
    """The problem that a tool's failure amounts to. Its log is long, so only the lines about errors are quoted."""
    lines = [each for each in _ERROR_LINE.findall(output) if not re.match(r"&&&& |I\d{4} |\S+ \[I\]", each)]
    evidence = f"{name} ended with exit {exit_code}: {excerpt(' '.join(lines[-12:]) or output[-600:], 600)}"
    if _UNSUITED.search(output) or rules.UNSUITED.search(output) or (image.users_own and _OLD_DRIVER in output):
        return rules.unsuited(evidence, image.key)
    return ClusterFault(evidence, rules.match(output) or (NO_MEMORY if _NO_MEMORY.search(output) else otherwise))
