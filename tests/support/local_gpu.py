"""`make test-gpu` on a machine that is made of the sandbox's stand-ins."""

import os
import re
import shlex
import sys

from gpucert.config import Config
from gpucert.sandbox.model.machine import Machine
from gpucert.sandbox.node import tools
from gpucert.sandbox.node.images import Images
from support import ROOT
from support.forked import Forked

IMAGES = {
    **{"python3": "rapids", "tritonserver": "triton", "trtexec": "tensorrt", "nsys": "tensorrt", "ollama": "ollama"},
    **{"nv-hostengine": "dcgm", "dcgmi": "dcgm", "all_reduce_perf": "nccl", "nvbandwidth": "nccl"},
}
"""The key of `images` from which each tool is taken."""


class Run(Forked):
    def __init__(self, words, folder, env):
        self.words, self.folder, self.env = words, folder, env
        super().__init__(words, folder, env, None)

    def run(self):
        os.setsid()
        os.chdir(self.folder)
        os.environ.clear()
        os.environ.update(self.env)
        with (self.folder / "output").open("w") as out:
            os.dup2(out.fileno(), 1)
            os.dup2(out.fileno(), 2)
        sys.dont_write_bytecode = False
        sys.path.insert(0, str(ROOT / "tools"))
        from on_gpu.cli import main

        sys.exit(main(self.words))

    @property
    def output(self):
        return (self.folder / "output").read_text()

    @property
    def checks(self):
        """The outcome and the message of each, by its id."""
        lines = re.findall(r"^([a-z_]+) +([a-z]+\.\w+) *(.*)$", self.output, re.MULTILINE)
        return {check: (outcome, message) for outcome, check, message in lines if outcome != "running"}

    def having(self, outcome):
        return {check for check, (found, _) in self.checks.items() if found == outcome}


class Workstation:
    """It has nvidia-smi and a shell's utilities, and whatever a test installs."""

    def __init__(self, folder, **fields):
        self.folder, self.bin, self.logs = folder, folder / "bin", folder / "logs"
        self.machine = Machine(
            name="gpu", **{"card": "h100", "gpus": 1, "driver": "580.82.07", "cuda": "13.0"} | fields
        )
        self.uuids = [each.uuid for each in self.machine.devices()]
        self.images = Images(folder / "images")
        self.images.build()
        tools.describe(self.machine, folder / "gpus")
        tools.install("nvidia-smi.sh", self.bin / "nvidia-smi")
        self.env = {
            "PATH": f"{self.bin}:{self.images.root / 'bin'}",
            "OUT": str(self.logs),
            "CUDA_HOME": str(folder / "cuda"),
            "SIMULATED_GPUS": str(folder / "gpus"),
            "NVIDIA_VISIBLE_DEVICES": ",".join(self.uuids),
        }

    def script(self, name, lines):
        (self.bin / name).write_text(f"#!/bin/sh\n{lines}\n")
        (self.bin / name).chmod(0o755)

    def install(self, *names):
        for name in names:
            if name == "vectorAdd":
                tools.install("vectoradd.sh", self.bin / name)
                continue
            env = self.images.environment(Config().image(IMAGES[name]), self.folder, with_driver=False)
            env["PATH"] += f":{self.bin}"
            self.script(name, f'exec env {shlex.join(map("=".join, env.items()))} {name} "$@"')

    def start(self, *suites, config="hardware: {burn_in: 1s}"):
        (self.folder / "settings.yaml").write_text(config)
        return Run([*suites, "--config", "settings.yaml"], self.folder, self.env)

    def run(self, *suites, **options):
        (run := self.start(*suites, **options)).wait(200)
        return run
