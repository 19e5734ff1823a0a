"""Faults of the links within a node, and cards that are not like the others."""

from dataclasses import replace
from typing import Any

from gpucert.sandbox.faults.kinds import Fault, of_card
from gpucert.sandbox.model.machine import GpuState, Machine, Scenario


def _of_nvlink(fault: Fault) -> Fault:
    return replace(fault, needs="two GPUs that have NVLink", fits=lambda each: each.gpus > 1 and each.board.nvlinks)


def _of_all_cards(description: str, **changes: Any) -> Fault:
    def apply(_: Scenario, machine: Machine) -> None:
        states = (machine.states.get(index) or GpuState() for index in range(machine.gpus))
        machine.states = dict(enumerate(each.model_copy(update=changes) for each in states))

    return Fault(description, apply)


FAULTS = {
    "nvlink-down": _of_nvlink(of_card("two of one GPU's NVLinks are down", nvlinks_down=2)),
    "nvswitch-down": _of_nvlink(_of_all_cards("every GPU has lost its links to one NVSwitch", nvlinks_down=4)),
    "nvlink-errors": _of_nvlink(of_card("one NVLink needs replays under load", link_errors="nvlink-replays")),
    "pcie-x1": of_card("one GPU's PCIe link has a single lane", pcie_width=1),
    "pcie-gen1": of_card("one GPU's PCIe link stays at generation 1 under load", loaded_pcie_generation=1),
    "pcie-replays": of_card("one GPU's PCIe link needs replays under load", link_errors="pcie-replays"),
    "slow-host-copy": of_card("one GPU copies to the host at 40% of its link's rate", copy_speed=0.4),
    "bad-tensor-cores": of_card("one GPU miscalculates only on its tensor cores", weak_spot="tensor-cores"),
    "bad-high-memory": of_card("one GPU has bad memory where only a full card reaches", weak_spot="high-memory"),
    "brief-slowdown": of_card("one GPU's power brake comes on for a moment in a burn-in", under_load="stumbles"),
}

ODDITIES = {
    "resting-pcie": of_card("one GPU's PCIe link drops to one lane at rest", resting_pcie_width=1),
    "runs-hot": of_card("one GPU comes within 4 C of its limit in a burn-in", loaded_temperature_c=85),
    "ecc-off": _of_all_cards("the node's GPUs have ECC off", ecc_enabled=False),
    "low-power-limit": _of_all_cards("the node's GPUs are limited to 250 W", power_limit_w=250),
    "old-vbios": _of_all_cards("the node's GPUs have an older VBIOS", vbios="96.00.30.00.01"),
}
