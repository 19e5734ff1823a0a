"""A real kubelet and containerd, with the control plane, in namespaces that seal them off from this machine."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from gpucert.kube.objects import NODES, condition
from gpucert.sandbox.control_plane import binaries
from gpucert.sandbox.model.machine import Machine
from gpucert.sandbox.node import devices, plugin_folder
from support import ROOT, lacking
from support.cluster import Cluster, eventually
from support.relay import Relay

NODE = "gpu-1"
PROGRAMS = ("containerd", "ctr", "runc", "ip", "iptables", "unshare", "busybox", "/usr/lib/cni/ptp")


class KubeletCluster(Cluster):
    home: Path

    def become(self, refusal="", **changes):
        machine = Machine(name=NODE, **changes)
        plugin_folder.write(machine, self.home / "stand-ins", replace_sample=False, refusal=refusal)
        healthy = sum(devices.healthy(machine, each) for each in devices.slots(machine))
        eventually(lambda: self._offers(healthy))

    @contextlib.contextmanager
    def changed(self, node, **changes):
        assert node == NODE
        self.become(**changes)
        try:
            yield
        finally:
            self.become()

    def _offers(self, gpus):
        node = self.api.find(NODES.path(name=NODE)) or {"spec": {}}
        ready = condition(node, "Ready").get("status") == "True" and not node["spec"].get("taints")
        return ready and node["status"]["allocatable"].get("nvidia.com/gpu") == str(gpus)


@contextlib.contextmanager
def real_kubelet(folder):
    if sys.platform != "linux" or os.geteuid():
        lacking("the real kubelet needs root on Linux")
    if absent := [each for each in PROGRAMS if not shutil.which(each)]:
        lacking(f"the real kubelet needs {', '.join(absent)}; .ci/setup.d/debian.sh installs them")
    if subprocess.run(["unshare", "--user", "--net", "true"]).returncode:
        lacking("the real kubelet needs user namespaces")

    # Short, since it holds sockets, and open to the users that pods run as.
    with tempfile.TemporaryDirectory(prefix="kubelet-") as scratch, contextlib.ExitStack() as stack:
        home = Path(scratch)
        home.chmod(0o711)
        plugin_folder.write(Machine(name=NODE), home / "stand-ins", replace_sample=False)
        namespaces = ["unshare", "--user", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
        # A program that starts before its user is mapped has no capabilities, so a shell waits for the map.
        wait_for_map = ["sh", "-c", 'echo; read mapped; exec "$@"', "sh"]
        inside = [sys.executable, "-m", "support.kubelet.inside", home, binaries.folder("1.34", print)]
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
        init = stack.enter_context(
            subprocess.Popen(
                [*namespaces, *wait_for_map, *inside], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
        )
        init.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{init.pid}/{name}").write_text("0 0 65536")
        init.stdin.write(b"\n")
        init.stdin.flush()
        assert init.stdout.readline(), "the sealed node did not start"

        relay = stack.enter_context(Relay(("127.0.0.1", 0), str(home / "api.sock")))
        config = yaml.safe_load((home / "plane/kubeconfig").read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{relay.address[1]}"
        (folder / "kubeconfig").write_text(yaml.safe_dump(config))
        cluster = KubeletCluster(folder / "kubeconfig", folder)
        cluster.home = home
        cluster.become()
        yield cluster
