"""`--kind`, against programs that record their calls. The cluster that "kind" hands over is a sandbox."""

import os

import pytest
import yaml

from gpucert.kube.objects import Kind
from gpucert.sandbox import kind
from support.cli import gpucert
from support.cluster import sandbox

KIND = """#!/bin/sh
echo "kind $*" >>{home}/calls
case $1 in
    get) echo kind; echo pytest-kind ;;
    create) cp "$6" {home}/config.yaml; cp {kubeconfig} "${{4#*=}}"
        ls "${{6%/*}}/stand-ins" >{home}/mounted; exit {code} ;;
esac
"""
DOCKER = """#!/bin/sh
echo "docker $1 $2" >>{home}/calls
echo {runtime}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("kind"), [{"name": "worker"}]) as running:
        yield running


def programs(home, cluster, runtime="runc", code=0):
    for name, text in (("kind", KIND), ("docker", DOCKER)):
        (home / name).write_text(text.format(home=home, kubeconfig=cluster.kubeconfig, runtime=runtime, code=code))
        (home / name).chmod(0o755)
    return f"{home}:{os.defpath}"


def calls(home):
    return [line.split() for line in (home / "calls").read_text().splitlines()]


@pytest.mark.parametrize(("code", "exit_code"), [(0, 0), (1, 3)], ids=["works", "create-fails"])
def test_one_new_cluster_is_made_and_deleted(cluster, tmp_path, code, exit_code):
    (mine := tmp_path / "my-kubeconfig").write_text("mine")
    env = {"PATH": programs(tmp_path, cluster, code=code), "KUBECONFIG": str(mine)}
    run = gpucert(tmp_path, "run", "--kind", "-m", "cuda", "-n", "2", env=env, config={"namespace": "default"})
    assert run.code == exit_code, run
    create, delete = (each for each in calls(tmp_path) if each[1] in ("create", "delete"))
    assert (create[1], delete[1], create[3:5]) == ("create", "delete", delete[3:5])
    assert create[3].startswith("--name=gpucert-")
    assert str(mine) not in create[4]
    assert mine.read_text() == "mine"
    assert not (run.cwd / ".pytest-kind").exists()
    assert (
        yaml.safe_load((tmp_path / "config.yaml").read_text())["nodes"][1]["labels"]["gpucert.io/simulated"] == "true"
    )
    assert {"device_plugin.py", "plugin.json", "nvidia-smi"} <= set((tmp_path / "mounted").read_text().split())


def test_machine_with_the_nvidia_runtime_gives_its_own_gpus(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", programs(tmp_path, cluster, runtime="nvidia"))
    monkeypatch.setattr(kind, "TOOLKIT_CONFIG", tmp_path / "config.toml")
    kind.TOOLKIT_CONFIG.write_text("accept-nvidia-visible-devices-as-volume-mounts = true")
    cluster.api.delete("/apis/node.k8s.io/v1/runtimeclasses/nvidia")
    with kind.cluster(print):
        assert cluster.api.find(Kind("apps/v1", "daemonsets").path("kube-system", "nvidia-device-plugin"))
    worker = yaml.safe_load((tmp_path / "config.yaml").read_text())["nodes"][1]
    assert worker["extraMounts"][0]["containerPath"] == "/var/run/nvidia-container-devices/all"
    assert "gpucert.io/simulated" not in worker["labels"]
    assert [each[:2] for each in calls(tmp_path)][-2:] == [["docker", "exec"], ["kind", "delete"]]


def test_without_kind_nothing_is_downloaded(tmp_path):
    run = gpucert(tmp_path, "run", "--kind", env={"PATH": str(tmp_path)})
    assert run.code == 3
    assert "needs the programs kind and docker" in run.output
