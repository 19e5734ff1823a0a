"""The ways in which a check can end. A probe or a check raises a `Problem` to end in one of them."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

Outcome = Literal["failed", "error", "blocked", "untested", "passed", "not_applicable"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
"""Worst first."""
FINE: tuple[Outcome, ...] = ("passed", "not_applicable")
"""Those that leave nothing open."""

Layer = Literal[
    "hardware",
    "driver",
    "runtime",
    "operator",
    "labels",
    "device-plugin",
    "scheduler",
    "image",
    "monitoring",
    "workload",
    "performance",
    "unknown",
]
LAYERS: tuple[Layer, ...] = get_args(Layer)
"""Bottom up."""


@dataclass(frozen=True)
class Finding:
    """A kind of fault. `{node}` in the next step stands for an affected node."""

    layer: Layer
    summary: str
    next_step: str


class Problem(Exception):
    outcome: ClassVar[Outcome]
    finding: Finding | None = None


class ClusterFault(Problem, AssertionError):
    """The cluster is wrong. A check of the whole cluster names the `nodes` to blame."""

    outcome = "failed"

    def __init__(self, evidence: str, finding: Finding | None = None, nodes: tuple[str, ...] = ()) -> None:
        super().__init__(evidence)
        self.finding = finding
        self.nodes = nodes


class Blocked(Problem):
    """Something that the check stands on is broken."""

    outcome = "blocked"

    def __init__(self, fault: ClusterFault) -> None:
        super().__init__(str(fault))
        self.finding = fault.finding


class CouldNotAsk(Problem):
    """No answer came, or the answer could not be read."""

    outcome = "error"


class Untested(Problem):
    """The check was not allowed to run."""

    outcome = "untested"


class Unavailable(Untested):
    """The GPUs are in other hands: a tenant's, another run's or an administrator's. `min_coverage` may excuse it."""


class NotApplicable(Problem):
    outcome = "not_applicable"
