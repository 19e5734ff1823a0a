"""The faults that the engine itself can meet, whatever the check."""

from gpucert.model.outcomes import Finding

DESCRIBE = "kubectl describe node {node}"
ON_NODE = "kubectl get pods -A -o wide --field-selector spec.nodeName={node}"

NODE_DOWN = Finding("unknown", "The node is not Ready", f"{DESCRIBE}; then on it: journalctl -u kubelet")
NOT_ADVERTISED = Finding(
    "device-plugin",
    "The node has GPUs but offers none to pods",
    f"{ON_NODE}; look for a device plugin or a DRA driver, and read its log",
)
MISSING_GPU = Finding(
    "hardware",
    "A GPU that the node should have is missing",
    "On {node}: lspci -d 10de:; nvidia-smi -L; dmesg | grep NVRM. On a cloud, replace the machine",
    isolated=True,
)
OFF_THE_BUS = Finding(
    "hardware",
    "A GPU no longer answers on the PCIe bus",
    "kubectl cordon {node}; then on it: dmesg | grep -i xid; lspci -d 10de:",
)
NEEDS_RESET = Finding(
    "hardware", "A GPU needs a reset", "On {node}: dmesg | grep -i xid; drain it and reset the GPU", remedy="reset"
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
    "On {node}: dmesg | grep -i xid; after the repair, restart the device plugin",
    isolated=True,
)
LOST_LABELS = Finding(
    "labels",
    "The labels that bring the GPU stack to a node are missing",
    "kubectl get node {node} --show-labels; the operator needs NFD's pci-10de.present, in that very form",
)
UNREGISTERED = Finding(
    "device-plugin",
    "HAMi's scheduler does not know the node's GPUs",
    "Read the log of hami-device-plugin on {node}; it needs the label gpu=on, and nvidia as the default runtime",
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
HUNG = Finding("unknown", "A probe hangs", "On {node}: dmesg | grep -i -e xid -e nvrm")
CRASHED = Finding(
    "unknown", "A probe failed", "Read the probe's log in the Allure results; on {node}: dmesg | grep NVRM"
)
STUCK = Finding(
    "runtime",
    "A deleted pod stays Terminating",
    "On {node}: journalctl -u kubelet. Do not force-delete it: the kubelet may go on counting its GPUs",
)
