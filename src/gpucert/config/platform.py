"""The keys for the suites between the card and the pod."""

from pydantic import Field

from gpucert.config.values import File, Image, Name, Section


class PlatformImages(Section):
    nbody: Image = "nvcr.io/nvidia/k8s/cuda-sample:nbody-cuda11.7.1-ubuntu18.04"
    shell: Image = "docker.io/library/busybox:1.37.0"
    intel_compute: Image = "docker.io/intel/oneapi-runtime:2025.3.1-0-devel-ubuntu24.04"


class Runtime(Section):
    classes: list[Name] = []
    forbid_leak: bool = False


class Intel(Section):
    compute: bool = False


class Prometheus(Section):
    url: str | None = Field(default=None, pattern=r"^https?://[^\s@]+$")
    token_file: File | None = None
    ca_file: File | None = None


class PlatformSettings(Section):
    runtime: Runtime = Runtime()
    intel: Intel = Intel()
    prometheus: Prometheus = Prometheus()
