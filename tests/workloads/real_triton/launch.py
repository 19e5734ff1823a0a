"""Starts the wheel's tritonserver with the probe's own flags and model repository.

The wheel has only the Python backend, so the config's platform is swapped for `model.py`. With --on-cpu, the instance
group is left to Triton, which is how a silent fallback comes about.
"""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

server = Path(sysconfig.get_path("purelib"), "pytriton/tritonserver")
flags = [each for each in sys.argv[1:] if each != "--on-cpu"]
model = Path(flags[0].removeprefix("--model-repository="), "densenet_onnx")

config = (model / "config.pbtxt").read_text().replace('platform: "onnxruntime_onnx"', 'backend: "python"')
(model / "config.pbtxt").write_text(re.sub(" kind: KIND_GPU", "", config) if "--on-cpu" in sys.argv else config)
shutil.copy(Path(__file__).with_name("model.py"), model / "1")

# The backend's embedded Python takes its packages from the first python3 on PATH. With a numpy 2 from anywhere else,
# it answers with empty tensors.
os.environ.update(
    LD_LIBRARY_PATH=sysconfig.get_config_var("LIBDIR"),
    PATH=os.pathsep.join([sysconfig.get_path("scripts"), os.defpath]),
)
backends = [f"--backend-directory={server / 'backends'}", "--backend-config=python,shm-default-byte-size=4194304"]
os.execv(server / "bin/tritonserver", ["tritonserver", *flags, *backends])
