"""What a workload's pod did on one card."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from gpucert.checks import EachGpu
from gpucert.common.text import excerpt
from gpucert.model.outcomes import Blocked, ClusterFault, CouldNotAsk, Finding, Problem
from gpucert.model.results import Measurement
from gpucert.parsers.transcript import Command
from gpucert.workloads import findings
from gpucert.workloads.images import Choice

T = TypeVar("T")


def _bare(uuid: str) -> str:
    return re.sub("^(GPU|MIG)-", "", uuid)


@dataclass(frozen=True)
class Card:
    node: str
    uuid: str
    model: str
    device: str
    """The card itself, or the MIG device of it that was used."""
    bus_id: str | None
    image: Choice
    commands: Mapping[str, Command]
    """Of the whole pod. One that is about a device has the device at the end of its name."""
    settings: Mapping[str, str]
    context: Mapping[str, str]
    index: int = 0
    """Among the pod's cards."""

    @property
    def is_mig(self) -> bool:
        return self.device != self.uuid

    def is_named(self, uuid: str) -> bool:
        """CUDA writes GPU- before a MIG device's UUID too. A Jetson's has no prefix in nvidia-smi."""
        return _bare(uuid) in (_bare(self.uuid), _bare(self.device))

    def is_at(self, bus_id: str) -> bool:
        """nvidia-smi writes the PCI domain with eight digits, and CUDA with four. It may also have no address."""
        return self.bus_id is None or self.bus_id[-12:].upper() == bus_id[-12:].upper()

    def find(self, name: str) -> Command | None:
        return self.commands.get(f"{name} {self.device}") or self.commands.get(name)

    def command(self, name: str) -> Command:
        """A command that came to its own end."""
        if (command := self.find(name)) is None:
            raise CouldNotAsk(f"the probe's output lacks the part '{name}'")
        if command.timed_out:
            raise ClusterFault(f"'{name}' never returned: {excerpt(str(command)[-300:])}", findings.HUNG)
        return command

    def output(self, name: str, otherwise: Finding = findings.CRASHED) -> str:
        """Of a command that succeeded."""
        command = self.command(name)
        if command.exit_code:
            raise findings.explain(f"'{name}'", command.output, command.exit_code, otherwise, self.image)
        return command.output

    def setup(self, name: str, otherwise: Finding = findings.CRASHED) -> str:
        """The output of a step that had `timeouts.run`, and succeeded. Outlasting that is no fault."""
        if (command := self.find(name)) and command.timed_out:
            raise findings.out_of_time(f"'{name}'")
        return self.output(name, otherwise)

    def measurement(
        self, metric: str, unit: str, samples: list[float], version: str, settings: Mapping[str, object], **context: str
    ) -> Measurement:
        """`version` is the tool's. Of a time, less is better."""
        own = {key: str(value) for key, value in settings.items()}
        return Measurement(
            metric=metric,
            node=self.node,
            gpu_uuid=self.uuid,
            gpu_model=self.model,
            unit=unit,
            higher_is_better=unit != "ms",
            samples=[float(f"{each:.6g}") for each in samples],
            settings={**self.settings, "tool_major": version.partition(".")[0], **own},
            context={**self.context, "tool_version": version, **context},
        )


@dataclass(frozen=True)
class Runs(Generic[T]):
    """A workload's result on each card of a node."""

    by_uuid: Mapping[str, T | Problem]
    left_out: Problem | None

    def each(self) -> EachGpu[T]:
        """For the one check that answers for a workload's running at all."""
        return EachGpu(self.by_uuid, self.left_out)

    def each_that_ran(self) -> EachGpu[T]:
        """For the others, which a crash blocks."""
        results = {uuid: Blocked(x) if isinstance(x, ClusterFault) else x for uuid, x in self.by_uuid.items()}
        return EachGpu(results, self.left_out)


@dataclass(frozen=True)
class Visit:
    cards: list[Card]
    left_out: Problem | None
    """Why some of the node's cards were not reached."""

    def read(self, reader: Callable[[Card], T]) -> Runs[T]:
        """One card's problem leaves the others' results standing."""
        results: dict[str, T | Problem] = {}
        for card in self.cards:
            try:
                results[card.uuid] = reader(card)
            except Problem as problem:
                results[card.uuid] = problem
        return Runs(results, self.left_out)
