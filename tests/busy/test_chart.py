"""The Helm chart, with the real helm, and held to `manifests/`."""

import json
import signal
import subprocess

import pytest
import yaml

from gpucert import cli
from gpucert.config import Config
from gpucert.kube.objects import NODES, PODS
from support import ROOT
from support.cluster import eventually, sandbox
from support.programs import call

CHART, MANIFESTS = ROOT / "charts/gpucert", ROOT / "manifests"
ALL = {
    "act": True,
    "window": {"enabled": True},
    "rbac": {"operandNamespaces": ["gpu-operator"]},
    "config": {"actions": {"condition": True, "quarantine": "taint"}, "node_pools": {"wake": True}},
}


def helm(*words, values=None):
    text = json.dumps({"image": {"repository": "gpucert"}, **(values or {})})
    return call("helm", *words, "--namespace", "gpucert", "--values", "-", input=text)


def rendered(values=None):
    return list(filter(None, yaml.safe_load_all(helm("template", "gpucert", CHART, values=values))))


def shipped(*names):
    return [each for name in names for each in yaml.safe_load_all((MANIFESTS / f"{name}.yaml").read_text())]


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def rights(objects):
    return {
        (role["metadata"].get("namespace"), *rule["apiGroups"], resource, verb)
        for role in of_kind(objects, "Role") + of_kind(objects, "ClusterRole")
        for rule in role["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def classes(objects):
    return {(x["metadata"]["name"], x["value"], x["preemptionPolicy"]) for x in of_kind(objects, "PriorityClass")}


def test_rights_and_classes_are_those_of_the_manifests():
    whole, own = (
        shipped(*(f"rbac/{x}" for x in ("namespaced", "operands", "actions", "priority-classes", "waking"))),
        rendered(ALL),
    )
    assert (rights(own), classes(own)) == (rights(whole), classes(whole))


def test_only_the_rights_that_the_values_need():
    usual = rights(rendered())
    assert usual == rights(shipped("rbac/namespaced")) - {(None, "", "pods", "watch")}
    only_condition = rights(rendered({"act": True, "config": {"actions": {"condition": True}}}))
    assert only_condition - usual == {(None, "", "nodes/status", "patch"), ("default", "", "events", "create")}
    assert rights(rendered({"config": ALL["config"]})) == usual


def test_nightly_job_is_that_of_the_manifests():
    objects = rendered()
    (own,), (plain,) = of_kind(objects, "CronJob"), shipped("nightly/cronjob")
    for each in (own, plain):
        pod = each["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        pod["volumes"] = [(volume.pop("name"), *volume) for volume in pod["volumes"]]
        pod["containers"][0] |= {"image": "", "imagePullPolicy": ""}
    assert own["spec"] == plain["spec"]
    assert [yaml.safe_load(of_kind(objects, "ConfigMap")[0]["data"]["gpucert.yaml"])] == shipped("nightly/gpucert")


def test_one_kind_of_hook_at_a_time():
    def notes(values):
        return set(of_kind(rendered(values), "Job")[0]["metadata"]["annotations"].items())

    assert ("helm.sh/hook", "test") in notes({})
    assert ("argocd.argoproj.io/hook", "PostSync") in (argo := notes({"acceptance": {"hook": "argocd"}}))
    assert not any("helm" in key for key, _ in argo)


def test_window_follows_window_and_a_signal_reaches_the_run(tmp_path):
    (container,) = of_kind(rendered(ALL | {"window": {"enabled": True, "pauseSeconds": 0}}), "Deployment")[0]["spec"][
        "template"
    ]["spec"]["containers"]
    assert cli.parser().parse_args(["run", *container["args"]]).window == "6h"
    fake = "#!/bin/sh\n[ -e first ] || { : >first; exit 1; }\n"
    fake += "trap ': >cleaned; exit 2' TERM\n: >second\nwhile :; do sleep 0.1; done"
    (tmp_path / "gpucert").write_text(fake)
    (tmp_path / "gpucert").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    with subprocess.Popen([*container["command"], *container["args"]], cwd=tmp_path, env=environment) as loop:
        eventually((tmp_path / "second").exists)
        loop.send_signal(signal.SIGTERM)
    assert (loop.returncode, (tmp_path / "cleaned").exists()) == (0, True)


def test_release_is_admitted_and_its_account_can_do_its_jobs(tmp_path):
    nodes = [{"name": "gpu-1", "gpus": 1, "stack": "operator", "states": {0: {"kernels": "wrong"}}}]
    with sandbox(tmp_path, nodes) as cluster:
        cluster.apply(shipped("rbac/namespaced")[0])
        helm("install", "gpucert", CHART, "--kubeconfig", cluster.kubeconfig, values=ALL)
        (pod,) = eventually(lambda: cluster.list(PODS, "gpucert"))  # the Deployment's, under Pod Security restricted
        data = cluster.api.get("/api/v1/namespaces/gpucert/configmaps/gpucert")["data"]
        config = yaml.safe_load(data["window.yaml"])
        assert Config.model_validate(config).limits.duration is None
        account = cluster.service_account("gpucert", pod["spec"]["serviceAccountName"])
        run = cluster.run("--window=1m", "--act", "-m", "cuda or metrics", config=config, kubeconfig=account)
        assert (run.code, run.having("failed")) == (1, {"cuda.vectoradd"}), run
        assert "metrics.series" in run.having("passed")
        assert cluster.api.get(NODES.path(name="gpu-1"))["spec"]["taints"][0]["key"] == "gpucert.io/failed"
        assert {each["state"] for each in run.result["actions"]} == {"done"}


@pytest.mark.parametrize("values", [{"image": {}}, {"act": True}, {"acceptance": {"hook": "flux"}}])
def test_values_that_make_no_sense_are_refused(values):
    with pytest.raises(AssertionError, match="execution error"):
        rendered(values)
