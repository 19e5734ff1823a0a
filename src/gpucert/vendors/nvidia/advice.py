"""NVIDIA's next steps for the engine's findings."""

from dataclasses import replace

from gpucert.diagnosis import findings
from gpucert.inventory.node import GpuNode
from gpucert.model.outcomes import Finding
from gpucert.vendors.nvidia import messages
from gpucert.vendors.nvidia.names import NAME

NEXT_STEPS = {
    findings.MISSING_GPU: (
        "On {node}: lspci -d 10de:; nvidia-smi -L; dmesg | grep NVRM. On a cloud, replace the machine"
    ),
    findings.OFF_THE_BUS: "kubectl cordon {node}; then on it: dmesg | grep -i xid; lspci -d 10de:",
    findings.NEEDS_RESET: "On {node}: dmesg | grep -i xid; drain it and reset the GPU",
    findings.UNHEALTHY: "On {node}: dmesg | grep -i xid; after the repair, restart the device plugin",
    findings.ECC_ERRORS: (
        "On {node}: nvidia-smi -q -d ECC; drain it and reset the GPU, and replace it if the errors return"
    ),
    findings.BAD_ROWS: "On {node}: nvidia-smi -q -d ECC,ROW_REMAPPER; drain it and reset the GPU",
    findings.WORN_OUT: "kubectl cordon {node}; then on it: nvidia-bug-report.sh; have the vendor replace the card",
    findings.SLOWED: "On {node}: nvidia-smi -q -d PERFORMANCE,TEMPERATURE; check the cooling and the power cables",
    findings.NOT_IN_METRICS: (
        "On {node}: nvidia-smi -L; dmesg | grep -i xid. If the card is there, read the exporter's log"
    ),
    findings.LOST_LABELS: (
        "kubectl get node {node} --show-labels; the operator needs NFD's pci-10de.present, in that very form"
    ),
    findings.NO_HANDLER: (
        "On {node}: containerd config dump | grep nvidia; point the toolkit at the config file really in use"
    ),
    findings.HUNG: "On {node}: dmesg | grep -i -e xid -e nvrm",
    findings.CRASHED: "Read the probe's log in the Allure results; on {node}: dmesg | grep NVRM",
    findings.OWN_CHECK_FAILS: "Read its evidence in summary.html; on {node}: dmesg | grep -i xid",
}


def for_node(finding: Finding, node: GpuNode) -> Finding:
    """The finding in the terms of what this node runs, so that no advice names a part that it lacks."""
    strategies = {each.sharing.strategy for each in node.resources}
    by_claims = bool(node.devices_of(NAME)) and all(each.claimed for each in node.advertised)
    if finding == messages.NO_CONTACT and by_claims:  # the DRA driver has read its devices from the kernel module
        return messages.NO_DEVICE_NODES
    pod = f"{findings.ON_NODE}; then read the log of"
    advice = [
        (findings.NOT_SCHEDULED, "hami" in strategies, "Read the logs of both containers of hami-scheduler"),
        (findings.HUNG, "mps" in strategies, f"{pod} the MPS control daemon; on the node: dmesg | grep -i xid"),
        (messages.NO_FABRIC, node.runs("driver"), f"{pod} the driver's pod, which runs the fabric manager"),
        (messages.NO_LIBRARIES, by_claims, "On {node}: check that the runtime reads the CDI files in /var/run/cdi"),
        (findings.UNHEALTHY, by_claims, "On {node}: dmesg; after the repair, restart the DRA driver's pod"),
    ]
    return next((replace(finding, next_step=step) for of, holds, step in advice if holds and of == finding), finding)
