"""Intel GPUs, through Intel's DRA driver."""

from collections.abc import Sequence

from gpucert.config.platform import ResourceNames
from gpucert.diagnosis import findings, stack
from gpucert.inventory.node import GpuNode, Resource
from gpucert.inventory.operands import DaemonSet, Part
from gpucert.kube.objects import Obj
from gpucert.model.outcomes import ClusterFault
from gpucert.model.results import Gpu
from gpucert.parsers.slices import INTEL, Device
from gpucert.vendors.interface import Vendor

NAME = "intel"
DRA_ROLE = "dra-intel"

_KERNEL_LOG = "dmesg | grep -i -e i915 -e 'xe '"
_NOT_VFIO = f"!device.attributes['{INTEL}'].driver.contains('vfio')"
"""Its class also matches a card that is bound to VFIO, which the driver would take from its virtual machine."""


def claimed(node: GpuNode) -> Resource | None:
    return next((each for each in node.further_resources if each.name == INTEL), None)


def expected(node: GpuNode) -> bool:
    """The node is labelled as having an Intel GPU, and Intel's DRA driver is installed."""
    return NAME in node.expected


def count(node: GpuNode) -> int:
    return resource.capacity if (resource := claimed(node)) else int(expected(node))


class Intel(Vendor):
    name = NAME
    title = "Intel"
    kernel_check = "dra.intel_device"

    dra_driver = INTEL
    untested = r"gpu\.intel\.com/(i915|xe)"
    no_gpus = r"gpu\.intel\.com(/|$)"
    labels = {"intel.feature.node.kubernetes.io/gpu": "true"}

    parts = (Part(DRA_ROLE, r"intel-gpu-resource-driver(?!\S*controller)", findings.NO_PLUGIN),)
    advice = {
        findings.MISSING_GPU: f"On {{node}}: lspci -d 8086:; ls /dev/dri; {_KERNEL_LOG}",
        findings.OFF_THE_BUS: f"kubectl cordon {{node}}; then on it: {_KERNEL_LOG}; lspci -d 8086:",
        findings.NEEDS_RESET: f"On {{node}}: {_KERNEL_LOG}; drain it and reset the GPU",
        findings.UNHEALTHY: f"On {{node}}: {_KERNEL_LOG}; after the repair, restart the DRA driver's pod",
        findings.NOT_ADVERTISED: f"{findings.ON_NODE}; read the log of Intel's DRA driver; on the node: {_KERNEL_LOG}",
        findings.HUNG: f"On {{node}}: {_KERNEL_LOG}",
        findings.CRASHED: f"Read the probe's log in the Allure results; on {{node}}: {_KERNEL_LOG}",
        findings.OWN_CHECK_FAILS: f"Read its evidence in summary.html; on {{node}}: {_KERNEL_LOG}",
    }

    def expects(self, obj: Obj, daemon_sets: Sequence[DaemonSet], known: ResourceNames) -> bool:
        """The label alone is also on any node with integrated graphics."""
        return super().expects(obj, daemon_sets, known) and any(each.role == DRA_ROLE for each in daemon_sets)

    def claimable(self, devices: list[Device]) -> list[Device]:
        return [each for each in devices if each.device_class]

    def driver_version(self, node: GpuNode, seen: Sequence[Gpu] = ()) -> str | None:
        """Its slices name the kernel's driver, and give no version."""
        return None

    def selectors(self, node: GpuNode, resource: Resource) -> list[str]:
        return [_NOT_VFIO] if all("driver" in each.attributes for each in node.devices_of(NAME)) else []

    def why_nothing_is_offered(self, node: GpuNode) -> ClusterFault:
        if any(each.role == DRA_ROLE and not each.ready for each in node.operands):
            return next(self.suspects(node, ()))
        return self.sick(node) or ClusterFault("no ResourceSlice has an Intel GPU", findings.NOT_ADVERTISED)


VENDOR = Intel()


def why_no_intel_gpu_is_offered(node: GpuNode) -> ClusterFault:
    return stack.why_nothing_is_offered(node, NAME)
