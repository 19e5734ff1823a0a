"""An image archive with busybox and the stand-in for vectorAdd, under the names that the suites pull."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile

from gpucert.config import Config
from gpucert.sandbox.node import tools

PAUSE = "example.com/pause:1"
TAGS = [Config().image("vectoradd"), PAUSE, "example.com/tenant:1"]


def build(folder):
    root = folder / "root"
    for name in ("bin", "usr/bin", "tmp"):
        (root / name).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin/busybox")
    for applet in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    tools.install("vectoradd.sh", root / "cuda-samples/vectorAdd")
    (root / "cuda-samples/sample").symlink_to("/cuda-samples/vectorAdd")

    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(root, ".")
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": TAGS, "Layers": ["layer.tar"]}]
    files = {"layer.tar": layer.getvalue(), "config.json": json.dumps(config), "manifest.json": json.dumps(manifest)}
    with tarfile.open(folder / "image.tar", "w") as tar:
        for name, content in files.items():
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            tar.add(folder / name, name)
    return folder / "image.tar"
