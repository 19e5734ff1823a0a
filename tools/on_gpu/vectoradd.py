"""The program that the survey runs on each GPU: NVIDIA's sample, or else a kernel of our own."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from gpucert.model.outcomes import Unavailable
from on_gpu import programs

SOURCE = Path(__file__).with_name("vectoradd.cu")
_IN_THE_IMAGE = "/cuda-samples/sample"
_IN_THE_TOOLKIT = ("extras/demo_suite", "samples/bin/x86_64/linux/release", "samples/0_Simple/vectorAdd")


def provide(scratch: Path, logs: Path, say: Callable[[str], None]) -> str | Unavailable:
    """Its path, or why there is none. `Unavailable` is the one excuse with which the workloads still run."""
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    if named := os.environ.get("VECTORADD"):
        sample = programs.find(named)
        if not sample:
            return Unavailable(f"VECTORADD names no program: {named}")
    else:
        sample = programs.find("vectorAdd", *(str(toolkit / x) for x in _IN_THE_TOOLKIT)) or shutil.which(_IN_THE_IMAGE)
    if sample:
        say(f"vectoradd is {sample}")
        return sample
    if not (nvcc := programs.find("nvcc", str(toolkit / "bin"))):
        return Unavailable("lacks NVIDIA's vectorAdd sample, which VECTORADD may name, and nvcc to build one")
    if not _build(nvcc, built := scratch / "vectoradd", log := logs / "nvcc.log"):
        return Unavailable(f"lacks NVIDIA's vectorAdd sample, and nvcc could not build one: see {log}")
    say(f"vectoradd is gpucert's own kernel, built with {nvcc}: NVIDIA's sample is not installed")
    return str(built)


def _build(nvcc: str, program: Path, log: Path) -> bool:
    """For this machine's cards or, where nvcc is too old to know them, as PTX for the driver to compile."""
    with log.open("wb") as file:
        commands = ([nvcc, *flags, "-o", str(program), str(SOURCE)] for flags in (["-arch=native"], []))
        return any(subprocess.call(each, stdout=file, stderr=file) == 0 for each in commands)
