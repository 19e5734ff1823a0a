"""Faults of NICs, of switches, and of what hands a pod the fabric."""

from collections.abc import Callable
from typing import Any

from gpucert.sandbox.faults.kinds import Fault
from gpucert.sandbox.model.machine import Machine, Scenario
from gpucert.sandbox.model.network import Nic


def _fault(description: str, struck: Callable[[Scenario, Machine], list[Any]], changes: dict[str, Any]) -> Fault:
    def apply(scenario: Scenario, machine: Machine) -> None:
        for target in struck(scenario, machine):
            for key, value in changes.items():
                setattr(target, key, value)

    return Fault(description, apply, "RDMA NICs", lambda machine: machine.gpus and machine.nics)


def _of_nic(description: str, **changes: Any) -> Fault:
    """The fourth, or the last of fewer."""
    return _fault(description, lambda _, own: [own.nic_states.setdefault(min(3, own.nics - 1), Nic())], changes)


def _of_node(description: str, **changes: Any) -> Fault:
    return _fault(description, lambda _, own: [own], changes)


def _of_leaf(description: str, **changes: Any) -> Fault:
    return _fault(
        description, lambda scenario, own: [each for each in scenario.nodes if each.leaf == own.leaf], changes
    )


FAULTS = {
    "slow-nic": _of_nic("one NIC carries half of its rate", speed=0.5),
    "nic-corrupts": _of_nic("what one NIC sends arrives damaged", traffic="corrupts"),
    "nic-hangs": _of_nic("one NIC's transfers never end", traffic="hangs"),
    "nic-drops": _of_nic("one NIC loses so much that its transfers fail", traffic="drops"),
    "nic-errors": _of_nic("one port counts damaged symbols under load", traffic="errors"),
    "port-down": _of_nic("one port is down", up=False),
    "slow-port": _of_nic("one port has come up at 100 Gb/s", gbit_s=100),
    "socket-fallback": _of_node("pods get no verbs devices, so NCCL takes sockets", verbs="missing"),
    "no-gpudirect": _of_node("GPUDirect RDMA is off", gpudirect="off"),
    "no-rdma-plugin": _of_node("nothing hands the node's NICs to pods", rdma="none"),
    "attachment-fails": _of_node("a pod that asks for the NICs gets no network", attachment="fails"),
    "pod-network-cut": _of_node("the node's pods reach no other node's", pod_network="cut"),
    "slow-leaf": _of_leaf("the node's leaf switch carries half of its rate", leaf_speed=0.5),
    "slow-uplink": _of_leaf("what leaves the node's leaf switch goes at 40%", uplink_speed=0.4),
    "slow-fabric": _fault(
        "every switch carries 30% of its rate", lambda scenario, _: scenario.nodes, {"leaf_speed": 0.3}
    ),
}

ODDITIES = {
    "low-memlock": _of_node("pods may lock only 8 MiB", memlock_mib=8),
    "network-policy": _fault(
        "every namespace gets a NetworkPolicy that lets nothing in",
        lambda scenario, _: [scenario.control_plane],
        {"default_deny": True},
    ),
    "sluggish-nic": _of_nic("one NIC is 15% slower", speed=0.85),
}
