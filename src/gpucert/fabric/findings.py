"""The faults of a fabric. None of them breaks a pod that stays within its node."""

import functools

from gpucert.model.outcomes import Finding

_finding = functools.partial(Finding, "network", isolated=True)
_PORT = "On {node}: ibstat; mlxlink -d NIC -c -e; then check its cable, and its port on the switch"

NOT_OFFERED = _finding(
    "A node offers fewer NICs to pods than it should",
    "kubectl describe node {node}; then read the log of the RDMA device plugin on it",
)
NOT_ATTACHED = _finding(
    "A pod that asks for the fabric does not start",
    "kubectl describe node {node}; then read the logs of Multus, the RDMA device plugin or DRANET on it",
)
BAD_PORT = _finding("An RDMA port is down, or slower than its peers", _PORT)
ON_SOCKETS = _finding(
    "NCCL falls back to TCP sockets on a node that has RDMA",
    "In a pod on {node} that asks for the fabric, look for /dev/infiniband and run ibv_devinfo",
)
NO_GPUDIRECT = _finding(
    "GPUDirect RDMA is off, so data goes through the host's memory",
    "On {node}: lsmod | grep peermem; load that module, or use the open kernel driver, which has DMA-BUF",
)
BROKEN = _finding(
    "An all-reduce with a node hangs or fails",
    "On {node}: ibstat; dmesg | grep -i -e mlx -e efa; lspci -vv | grep ACSCtl; read NCCL's warnings",
)
CUT_OFF = _finding(
    "Pods on a node cannot reach pods on others",
    "Read the log of the network plugin's pod on {node}; check its firewall",
)
WRONG_VALUES = _finding(
    "An all-reduce with a node gives wrong values", "kubectl cordon {node}; then on it: dmesg; have the NIC replaced"
)
SLOW = _finding("A node's link to the fabric is slow", _PORT)
SLOW_ALL_OVER = _finding(
    "The fabric is slow all over, against its ports' rate",
    "On {node}: lspci -vv | grep ACSCtl. Try ib_write_bw between two nodes. Check the MTU and congestion control",
)
ERRORS_RISE = _finding("An RDMA port counts errors under load", _PORT)
UNDECIDED = _finding(
    "Undecided: a pair of nodes fails, and no sound partner tells which is at fault",
    "Run again with more nodes of this kind free. On {node}: ibstat; mlxlink -d NIC -c -e",
)
BAD_PATH = _finding(
    "Two nodes that pass with others fail with each other",
    "On {node}: ibstat. Trace the way to its partner with ibtracert, and check the switches on it",
)


def of_switch(label: str) -> Finding:
    return _finding(
        f"Every node under the switch {label} fails",
        f"kubectl get nodes -l {label}; then check that switch and its uplinks",
    )
