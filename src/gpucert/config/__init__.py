"""`gpucert.yaml`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt, field_validator, model_validator

from gpucert import yamlfile
from gpucert.config.jobs import JobExpectations, JobSettings
from gpucert.config.own import OwnSettings
from gpucert.config.platform import PlatformImages, PlatformSettings
from gpucert.config.values import Count, Duration, Image, Name, Section, VersionRule
from gpucert.config.workloads import WorkloadImages, WorkloadSettings

DEFAULT_FILE = Path("gpucert.yaml")

Feature = Literal["operator", "dcgm", "time-slicing", "mps", "mig", "hami", "dra-intel", "dra-nvidia"]


class Expect(JobExpectations):
    gpu_nodes: Count | None = None
    gpus: Count | None = None
    driver: VersionRule | None = None
    features: list[Feature] = []
    min_coverage: float = Field(default=1.0, gt=0, le=1)


class Images(WorkloadImages, PlatformImages):
    vectoradd: Image = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04"


class PullSecrets(Section):
    namespace: Name | None = None
    names: list[Name] = []


class Toleration(Section):
    key: str | None = None
    operator: Literal["Exists", "Equal"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None

    @field_validator("value", mode="before")
    @classmethod
    def _unquoted_boolean(cls, value: object) -> object:
        return str(value).lower() if isinstance(value, bool) else value


class Patches(Section):
    pod: dict[str, Any] = {}
    job: dict[str, Any] = {}
    namespace: dict[str, Any] = {}

    @field_validator("pod", "job", "namespace")
    @classmethod
    def _object_shaped(cls, patch: dict[str, Any]) -> dict[str, Any]:
        if not (patch.keys() <= {"metadata", "spec"} and all(isinstance(part, dict) for part in patch.values())):
            raise ValueError("a patch has the keys 'metadata' and 'spec', as the object does")
        if not patch.get("metadata", {}).keys() <= {"labels", "annotations"}:
            raise ValueError("of the metadata, a patch may set 'labels' and 'annotations'")
        guarded = {"nodeName", "affinity", "priority", "priorityClassName", "preemptionPolicy", "template"}
        guarded |= {"activeDeadlineSeconds", "restartPolicy", "parallelism"}
        if refused := sorted(guarded & patch.get("spec", {}).keys()):
            raise ValueError(f"spec.{refused[0]} keeps probes safe and cannot be patched")
        return patch


class Timeouts(Section):
    schedule: Duration = 60
    pull: Duration = 30 * 60
    start: Duration = 3 * 60
    run: Duration = 10 * 60
    kernel: Duration = 2 * 60
    delete: Duration = 2 * 60
    api: Duration = 60


class Limits(Section):
    gpus: PositiveInt | None = None
    pods: PositiveInt | None = None
    duration: Duration | None = None
    pulls: PositiveInt = 4
    requests_per_second: PositiveInt = 200


class Config(PlatformSettings, WorkloadSettings, JobSettings, OwnSettings):
    expect: Expect = Expect()
    images: Images = Images()
    mirror: Image | None = None
    pull_secrets: PullSecrets = PullSecrets()
    namespace: Name | None = None
    tolerations: list[Toleration] = []
    runtime_class: Name = "auto"
    patches: Patches = Patches()
    timeouts: Timeouts = Timeouts()
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _secrets_have_a_home(self) -> "Config":
        if self.pull_secrets.names and not (self.pull_secrets.namespace or self.namespace):
            raise ValueError("pull_secrets.namespace must say where to copy the secrets from")
        return self

    def image(self, key: str) -> str:
        """What to pull for a key of `images`, or for a reference. A mirror replaces the registry."""
        image: str = getattr(self.images, key) if key in Images.model_fields else key
        mirror = (self.mirror or "").rstrip("/")
        if not mirror or image.startswith(mirror + "/"):
            return image
        first, slash, rest = image.partition("/")
        has_registry = slash and ("." in first or ":" in first or first == "localhost")
        return f"{mirror}/{rest if has_registry else image}"


def load(path: Path | None) -> Config:
    """Read the named file, or else `gpucert.yaml` of the current folder if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    return yamlfile.load(path or DEFAULT_FILE, Config)
