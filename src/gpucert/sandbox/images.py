"""The container images that emulated nodes know."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from gpucert.sandbox import tools
from gpucert.sandbox.model import Machine

_UTILITIES = "sh bash cat cut date echo env false grep head ls mkdir sed sleep tail test timeout touch tr true wc yes"


@dataclass(frozen=True)
class Images:
    """What the emulated images hold. The host's own PATH stays out, since it may have a real nvidia-smi."""

    root: Path

    def build(self) -> None:
        (self.root / "bin").mkdir(parents=True)
        for name in _UTILITIES.split():
            if path := shutil.which(name, path=os.defpath):
                (self.root / "bin" / name).symlink_to(path)
        tools.install("nvidia-smi.sh", self.root / "driver/nvidia-smi")
        tools.install("vectoradd.sh", self.root / "cuda-samples/sample")

    def environment(self, image: str, home: Path, *, with_driver: bool) -> dict[str, str]:
        """What the image itself sets. `home` is a folder of the pod's own."""
        return {"PATH": os.pathsep.join(str(self.root / each) for each in ["bin", *["driver"] * with_driver])}

    def entry_point(self, image: str) -> list[str]:
        return ["/cuda-samples/sample"] if "vectoradd" in image else []

    def folders(self, image: str) -> dict[str, Path]:
        return {"/cuda-samples": self.root / "cuda-samples"} if "vectoradd" in image else {}

    def can_pull(self, machine: Machine, image: str) -> bool:
        return machine.registry == "reachable" or not self.is_probe(image)

    def is_probe(self, image: str) -> bool:
        """Whether it has to be pulled, unlike the images of what already runs on a node."""
        return "cuda-sample" in image
