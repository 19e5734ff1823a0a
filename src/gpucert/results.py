"""What a run found: the contents of `result.json`."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from gpucert.outcomes import Finding, Layer, Outcome

Verdict = Literal["pass", "fail", "incomplete"]


class GpuOutcome(BaseModel):
    outcome: Outcome
    message: str = ""


class Suspicion(BaseModel):
    """What one check makes of its evidence, before the faults of all checks are reduced to causes."""

    finding: Finding
    evidence: str
    node: str | None
    gpu: str | None = None
    blocked: bool = False
    """The check only met the fault on its way. One that failed on it knows better."""


class CheckResult(BaseModel):
    id: str
    node: str | None
    """None for a check of the whole cluster."""
    outcome: Outcome
    message: str = ""
    layer: Layer | None = None
    requirement: str = ""
    gpus: dict[str, GpuOutcome] = {}
    """By UUID, where the check can tell GPUs apart."""
    stands_for: list[str] = []
    """The nodes that this one was checked on behalf of, itself included."""
    warnings: list[str] = []
    notes: list[str] = []
    """What the check leaves open even when it passes."""
    unavailable: bool = False
    """Untested because the GPUs were in other hands."""
    seconds: float = 0


class Cause(BaseModel):
    layer: Layer
    nodes: list[str]
    gpus: list[str] = []
    summary: str
    evidence: list[str] = []
    next_step: str


class Gpu(BaseModel):
    uuid: str
    model: str
    driver: str
    tested: bool
    """A kernel ran on it, or on one of its slices."""
    persistence_mode: str | None = None
    compute_mode: str | None = None


class Sighting(BaseModel):
    """What probes saw of a node."""

    gpus_found: int
    gpus: list[Gpu]
    holders: list[str]
    vendor: str = "nvidia"


class NodeResult(BaseModel):
    name: str
    gpus_found: int
    gpus: list[Gpu]
    holders: list[str]
    kernel: str | None = None
    kubelet: str | None = None
    runtime: str | None = None
    operator: str | None = None
    """The version of the GPU operator."""

    @property
    def gpus_tested(self) -> int:
        return sum(each.tested for each in self.gpus)


class Coverage(BaseModel):
    gpus_found: int
    gpus_tested: int
    min_coverage: float = 1.0
    probed: bool = True
    """False where the selected checks need no pod, and so test no GPU."""


class Measurement(BaseModel):
    metric: str
    node: str
    gpu_uuid: str | None
    gpu_model: str
    unit: str
    higher_is_better: bool
    samples: list[float]
    settings: dict[str, str] = {}
    """What must be equal for two figures to be compared: sharing mode, workload settings, the tool's major version."""
    context: dict[str, str] = {}
    """What helps to explain a difference: image digest, tool and driver versions, power limit, tenants."""
    probe: str = ""
    """The probe that would measure it again."""


class RunResult(BaseModel):
    schema_version: Literal[1] = 1
    run_id: str
    gpucert_version: str
    started: datetime
    seconds: float
    server: str
    kubernetes_version: str
    profile: str
    verdict: Verdict
    simulated: bool
    interrupted: bool = False
    notes: list[str] = []
    """What a reader must know about the verdict."""
    coverage: Coverage
    causes: list[Cause]
    leftovers: list[str] = []
    """Objects of this run that were still there at its end."""
    nodes: list[NodeResult]
    checks: list[CheckResult]
    measurements: list[Measurement] = []
