"""The faults that the engine itself can meet, whatever the check."""

from gpucert.outcomes import Finding

DESCRIBE = "kubectl describe node {node}"
ON_NODE = "kubectl get pods -A -o wide --field-selector spec.nodeName={node}"

NODE_DOWN = Finding("unknown", "The node is not Ready", f"{DESCRIBE}; then on it: journalctl -u kubelet")
NOT_ADVERTISED = Finding(
    "device-plugin",
    "The node has GPUs but offers none to pods",
    f"{ON_NODE}; then read the device plugin's log: one that finds no device lacks the nvidia runtime",
)
UNHEALTHY = Finding(
    "hardware",
    "The device plugin marked a GPU unhealthy",
    "On {node}: dmesg | grep -i xid; after the repair, restart the device plugin",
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
    "Restart the DRA driver's pod on {node}; kubelets 1.34.0 and 1.34.1 hang here after 30 idle minutes",
)
PHANTOM = Finding(
    "device-plugin",
    "GPUs count as taken although no pod holds them",
    "kubectl describe node {node}; after a force-delete, restart its kubelet or reboot it",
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
    "On {node}: journalctl -u kubelet | grep -i allocate; restarting the kubelet clears stale allocations",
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
