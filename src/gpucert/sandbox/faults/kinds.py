"""What a fault is: a change to a modelled machine, or to the control plane's flags."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpucert.sandbox.model.machine import GpuState, Machine, Scenario


@dataclass(frozen=True)
class Fault:
    description: str
    apply: Callable[[Scenario, Machine], None]
    needs: str = "NVIDIA GPUs"
    fits: Callable[[Machine], object] = lambda machine: machine.gpus
    """Whether a machine has what it needs."""


def _set(target: object, changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        setattr(target, key, value)


def struck_card(machine: Machine) -> GpuState:
    """The third card, or the last of fewer."""
    return machine.states.setdefault(min(2, machine.gpus - 1), GpuState())


def of_card(description: str, **changes: Any) -> Fault:
    return Fault(description, lambda _, machine: _set(struck_card(machine), changes))


def of_machine(description: str, **changes: Any) -> Fault:
    return Fault(description, lambda _, machine: _set(machine, changes))


def of_control_plane(description: str, **changes: Any) -> Fault:
    return Fault(description, lambda scenario, _: _set(scenario.control_plane, changes))
