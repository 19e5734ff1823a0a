"""The faults that the engine itself can meet, whatever the check. A vendor may have next steps of its own."""

from gpucert import compat
from gpucert.model.outcomes import Finding

DESCRIBE = "kubectl describe node {node}"
ON_NODE = "kubectl get pods -A -o wide --field-selector spec.nodeName={node}"
OPERAND_LOG = f"{ON_NODE}; then run kubectl logs --all-containers on the pod that the evidence names"

NODE_DOWN = Finding("unknown", "The node is not Ready", f"{DESCRIBE}; then on it: journalctl -u kubelet")
NOT_ADVERTISED = Finding(
    "device-plugin",
    "The node has GPUs but offers none to pods",
    f"{ON_NODE}; look for a device plugin or a DRA driver, and read its log",
)
MISSING_GPU = Finding(
    "hardware",
    "A GPU that the node should have is missing",
    "On {node}: lspci; dmesg. On a cloud, replace the machine",
    isolated=True,
)
OFF_THE_BUS = Finding(
    "hardware",
    "A GPU no longer answers on the PCIe bus",
    "kubectl cordon {node}; then on it: dmesg; lspci",
)
NEEDS_RESET = Finding("hardware", "A GPU needs a reset", "On {node}: dmesg; drain it and reset the GPU", remedy="reset")
ECC_ERRORS = Finding(
    "hardware",
    "A GPU has uncorrected ECC errors",
    "On {node}: dmesg; drain it and reset the GPU, and replace it if the errors return",
    remedy="reset",
)
BAD_ROWS = Finding(
    "hardware", "A GPU has memory that waits to be repaired", "Drain {node} and reset the GPU", remedy="reset"
)
WORN_OUT = Finding(
    "hardware",
    "A GPU has memory that is beyond repair",
    "kubectl cordon {node}; then have the vendor replace the card",
    remedy="replace",
)
SLOWED = Finding(
    "hardware", "A GPU is slowed by heat or by its power supply", "Check the cooling and the power cables of {node}"
)
LINK_ERRORS = Finding(
    "hardware",
    "A GPU's PCIe link has to repeat its packets",
    "On {node}: dmesg | grep -i aer; have the card reseated",
    isolated=True,
)
NOT_IN_METRICS = Finding(
    "monitoring",
    "A GPU is missing from its node's metrics",
    "On {node}: lspci; dmesg. If the card is there, read the exporter's log",
)
DEAD_WEBHOOK = Finding(
    "scheduler",
    "An admission webhook does not answer, and so blocks new pods",
    "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations; repair or remove the one named",
    isolated=True,
)
UNHEALTHY = Finding(
    "hardware",
    "The device plugin marked a GPU unhealthy",
    "On {node}: dmesg; after the repair, restart the pod that hands out its GPUs",
    isolated=True,
)
LOST_LABELS = Finding(
    "labels",
    "The labels that bring the GPU stack to a node are missing",
    "kubectl get node {node} --show-labels; compare with the selectors of the stack's DaemonSets",
)
NOT_PREPARED = Finding(
    "device-plugin",
    "The kubelet cannot prepare a pod's claim",
    "Read the log of the DRA driver's pod on {node}, and restart it; kubelets 1.34.0 and 1.34.1 hang here when idle",
)
PHANTOM = Finding(
    "device-plugin",
    "GPUs count as taken although no pod holds them",
    "kubectl describe node {node}; after a force-delete, restart its kubelet",
)
NOT_SCHEDULED = Finding(
    "scheduler",
    "A pod that fits on the node was not scheduled",
    "kubectl -n kube-system get pods -l component=kube-scheduler; then read the scheduler's log",
)
MISPLACED = Finding(
    "scheduler",
    "A pod ran on a node that its selector rules out",
    "kubectl get mutatingwebhookconfigurations; then check the scheduler's profile",
)
NOT_PULLED = Finding(
    "image",
    "A probe's image cannot be pulled",
    "gpucert images; then check that {node} reaches the registry, or set `mirror` and `pull_secrets`",
)
NOT_STARTED = Finding("runtime", "A GPU pod does not start", "On {node}: journalctl -u containerd -u crio -u kubelet")
NOT_ADMITTED = Finding(
    "device-plugin",
    "The kubelet refuses a GPU pod that the scheduler placed",
    "On {node}: journalctl -u kubelet | grep -i allocate; then read the device plugin's log",
)
HUNG = Finding("unknown", "A probe hangs", "On {node}: dmesg")
CRASHED = Finding("unknown", "A probe failed", "Read the probe's log in the Allure results; on {node}: dmesg")
STUCK = Finding(
    "runtime",
    "A deleted pod stays Terminating",
    "On {node}: journalctl -u kubelet. Do not force-delete it: the kubelet may go on counting its GPUs",
)
NO_HANDLER = Finding(
    "runtime", "The container runtime has no handler for the runtime class", "On {node}: containerd config dump"
)
NO_PLUGIN = Finding("device-plugin", "The pod that hands out the node's GPUs is not Ready", OPERAND_LOG)
NOT_CREATED = Finding(
    "operator",
    "A DaemonSet has no pod on a node that should have one",
    "kubectl get ds -A; describe the one that the evidence names",
)
OWN_CHECK_FAILS = Finding(
    "workload", "A check of your own fails", "Read its evidence in summary.html; on {node}: dmesg"
)


__getattr__ = compat.former_names(__name__)
