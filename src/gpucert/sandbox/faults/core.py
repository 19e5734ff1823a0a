"""Faults of cards, drivers, kubelets and the control plane."""

from gpucert.common.errors import BadUsage
from gpucert.sandbox.faults.kinds import Fault, of_card, of_control_plane, of_machine, struck_card
from gpucert.sandbox.model.machine import Machine, Scenario


def _unlicense(_: Scenario, machine: Machine) -> None:
    machine.card, struck_card(machine).licensed = "a100-vgpu", False


def _clone_uuid(scenario: Scenario, machine: Machine) -> None:
    other = next((each for each in scenario.nodes if each.gpus and each is not machine), None)
    if other is None:
        raise BadUsage("--fault duplicate-uuid needs two GPU nodes")
    struck_card(machine).uuid = other.card_uuid(0)


def _remove_card(_: Scenario, machine: Machine) -> None:
    machine.gpus -= 1
    machine.states.pop(machine.gpus, None)


FAULTS = {
    "wrong-results": of_card("one GPU adds wrongly", kernels="wrong"),
    "gpu-hang": of_card("kernels on one GPU never return", kernels="hang"),
    "ecc-errors": of_card("one GPU has uncorrected ECC errors", ecc_errors=3),
    "row-remap-pending": of_card("one GPU waits for a reset to remap a row", row_remap="pending"),
    "row-remap-failed": of_card("one GPU has run out of spare rows", row_remap="failed"),
    "overheating": of_card("one GPU is in thermal slowdown", overheated=True),
    "needs-reset": of_card("the driver wants one GPU reset", needs_reset=True),
    "off-the-bus": of_card("one GPU has fallen off the PCIe bus", on_bus=False),
    "unhealthy-gpu": of_card("the device plugin has marked one GPU unhealthy", healthy=False),
    "driver-mismatch": of_machine("the driver's libraries were upgraded under it", kernel_module="mismatched"),
    "driver-not-loaded": of_machine("the kernel module is not loaded", kernel_module="missing"),
    "no-fabric-manager": of_machine("the fabric manager is not running", kernel_module="no-fabric-manager"),
    "vgpu-unlicensed": Fault("the node has vGPUs, and one has no licence", _unlicense),
    "duplicate-uuid": Fault("one GPU has the UUID of another node's", _clone_uuid),
    "no-runtime-handler": of_machine("containerd lacks the nvidia handler", runtime="no-handler"),
    "no-injection": of_machine("pods get neither nvidia-smi nor the driver's libraries", runtime="no-injection"),
    "gpu-not-injected": of_machine("a pod gets one GPU fewer than it was allocated", runtime="drops-a-gpu"),
    "plugin-dead": of_machine("the device plugin has crashed", plugin="dead"),
    "plugin-missing": of_machine("the device plugin never ran", plugin="absent"),
    "stale-allocation": of_machine("the kubelet keeps the GPUs of deleted pods", allocator="leaks"),
    "double-booking": of_machine("pods that ask for one GPU all get the same one", allocator="double-books"),
    "image-missing": of_machine("the node's registry lacks the images", registry="lacks-images"),
    "node-not-ready": of_machine("the kubelet has stopped", kubelet="stopped"),
    "scheduler-down": of_control_plane("kube-scheduler is not running", scheduler="stopped"),
    "no-preemption": of_control_plane("kube-scheduler has no preemption plugin", scheduler="no-preemption"),
    "no-quota": of_control_plane("kube-apiserver does not enforce quotas", quota_admission=False),
    "requests-rounded": Fault(
        "a webhook rounds GPU requests up to whole limits",
        lambda scenario, _: scenario.control_plane.webhooks.append("rounds-requests"),
    ),
    "selectors-dropped": Fault(
        "a webhook removes node selectors",
        lambda scenario, _: scenario.control_plane.webhooks.append("drops-selectors"),
    ),
}

ODDITIES = {
    "narrow-pcie": of_card("one GPU's PCIe link is 8x", pcie_width=8),
    "stale-labels": Fault(
        "the node's labels name another GPU model",
        lambda _, machine: machine.labels.update({"nvidia.com/gpu.product": "Tesla-V100-SXM2-16GB"}),
    ),
    "leftover-mig-name": of_machine("a MIG name outlived its profile", stale_resources={"nvidia.com/mig-3g.20gb": 1}),
    "old-driver": of_machine("the node runs driver 550", driver="550.54.15", cuda="12.4"),
    "gpu-removed": Fault("the node has one GPU fewer", _remove_card),
}
