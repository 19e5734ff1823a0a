"""The DaemonSets of AMD's stacks and of Intel's device plugin, with their upstream names."""

from gpucert.sandbox.model.machine import Machine
from gpucert.sandbox.model.other_vendors import MOST_SHARES
from gpucert.sandbox.stack.amd import NAMESPACE
from gpucert.sandbox.stack.part import Part

_STACK = "example.com/gpu-stack"
_NFD = {"feature.node.kubernetes.io/amd-gpu": "true"}
_PLUGIN, _LABELLER = "docker.io/rocm/k8s-device-plugin:latest", "docker.io/rocm/k8s-device-plugin:labeller-latest"
_METRICS = "docker.io/rocm/device-metrics-exporter:v1.4.0"


def _of(stack: str, job: str, namespace: str, name: str, image: str) -> Part:
    return Part(job, namespace, name, job, image, _NFD | {_STACK: stack})


_AMD = {
    "amd-operator": [
        _of("amd-operator", "plugin", NAMESPACE, "default-device-plugin", _PLUGIN),
        _of("amd-operator", "labeller", NAMESPACE, "default-node-labeller", _LABELLER),
        _of("amd-operator", "exporter", NAMESPACE, "default-metrics-exporter", _METRICS),
    ],
    "amd-plugin": [
        _of("amd-plugin", "plugin", "kube-system", "amdgpu-device-plugin-daemonset", _PLUGIN),
        _of("amd-plugin", "labeller", "kube-system", "amdgpu-labeller-daemonset", _LABELLER),
    ],
    "amd-dra": [_of("amd-dra", "dra", NAMESPACE, "default-dra-driver", "docker.io/rocm/k8s-gpu-dra-driver:v0.1.0")],
}
_LONE_EXPORTER = Part(
    "exporter",
    "monitoring",
    "exporter-amdgpu-metrics-exporter",
    "exporter",
    _METRICS,
    {"example.com/amd-metrics": "true"},
)
_INTEL = {
    shares: Part(
        "plugin",
        "inteldeviceplugins-system",
        f"intel-gpu-plugin-shares-{shares}",
        "intel-gpu-plugin",
        "docker.io/intel/intel-gpu-plugin:0.34.0",
        {"intel.feature.node.kubernetes.io/gpu": "true", _STACK: f"intel-{shares}"},
        arguments=("-v", "0", "-enable-monitoring", "-shared-dev-num", str(shares), "-allocation-policy", "none"),
    )
    for shares in range(1, MOST_SHARES + 1)
}
EVERY = (*(each for parts in _AMD.values() for each in parts), _LONE_EXPORTER, *_INTEL.values())


def of(machine: Machine) -> list[Part]:
    if machine.vendor == "intel":
        return [_INTEL[machine.shared_dev_num]]
    return _AMD[machine.stack] + [_LONE_EXPORTER] * (machine.exporter and machine.stack != "amd-operator")
