"""Runs under RBAC, Pod Security, quotas and admission policies."""

import base64
import json

import pytest
import yaml

from gpucert.kube.objects import NAMESPACES, PODS, QUOTAS, name_of
from support import ROOT
from support.cli import CORE, gpucert
from support.cluster import eventually, sandbox
from support.proxy import proxy

SMOKE = ("--profile", "smoke")
RBAC = ROOT / "manifests/rbac"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("policies"), [{"name": "gpu", "copies": 2, "gpus": 2}]) as running:
        running.apply((RBAC / "namespaced.yaml").read_text())
        yield running


def confined(cluster, *words, **config):
    return cluster.run(
        *words, kubeconfig=cluster.service_account("gpucert", "gpucert"), config={"namespace": "gpucert", **config}
    )


def without(cluster, resource, verb):
    """Take one verb from the namespaced role."""
    (role,) = (each for each in yaml.safe_load_all((RBAC / "namespaced.yaml").read_text()) if each["kind"] == "Role")
    rules = [
        {**rule, "resources": [name], "verbs": verbs}
        for rule in role["rules"]
        for name in rule["resources"]
        if (verbs := [each for each in rule["verbs"] if (name, each) != (resource, verb)])
    ]
    cluster.api.patch("/apis/rbac.authorization.k8s.io/v1/namespaces/gpucert/roles/gpucert", {"rules": rules})


@pytest.fixture
def classes(cluster):
    with cluster.having((RBAC / "priority-classes.yaml").read_text()):
        yield
    without(cluster, None, None)


def sent_pods(cluster, *words, rewrite=lambda pod: pod, **config):
    """Run through a proxy that records pods, and may change them as a mutating webhook would."""
    pods = []

    def meddle(request):
        if request.command == "POST" and request.path.partition("?")[0].endswith("/pods"):
            pod = rewrite(json.loads(request.body))
            request.body = json.dumps(pod).encode()
            pods.extend([] if "dryRun" in request.path else [pod])
        request.forward()

    with proxy(cluster, meddle) as server:
        return cluster.run(*words, kubeconfig=server.kubeconfig, config=config, quick=False), pods


def test_cluster_wide_role_suffices(cluster):
    role = [
        each
        for each in yaml.safe_load_all((RBAC / "cluster-wide.yaml").read_text())
        if each["kind"].startswith("Cluster")
    ]
    role[1]["subjects"][0].update(name="wide", namespace="default")
    with cluster.having("{apiVersion: v1, kind: ServiceAccount, metadata: {name: wide, namespace: default}}", *role):
        kubeconfig = cluster.service_account("default", "wide")
        run = cluster.run("-m", CORE, kubeconfig=kubeconfig, quick=False)
    assert run.code == 0, run
    assert yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["token"] not in run.everything_written()
    assert cluster.leftovers() == []


@pytest.mark.usefixtures("classes")
def test_namespaced_role_suffices_under_restricted_limits_and_a_quota(cluster):
    limits = """
    apiVersion: v1
    kind: LimitRange
    metadata: {name: limits, namespace: gpucert}
    spec:
      limits:
        - {type: Container, min: {cpu: 200m}, max: {cpu: 500m, memory: 1Gi}, maxLimitRequestRatio: {memory: 2}}
    """
    quota = """
    apiVersion: v1
    kind: ResourceQuota
    metadata: {name: compute, namespace: gpucert}
    spec: {hard: {requests.cpu: 2, limits.cpu: 2, requests.memory: 4Gi, limits.memory: 4Gi}}
    """
    with cluster.having(limits, quota):
        run = confined(cluster, "-m", CORE)
    assert run.code == 0, run
    assert run.result["notes"][1:] == []
    assert cluster.leftovers() == []
    cleaned = gpucert(cluster.folder, "cleanup", "--kubeconfig", cluster.service_account("gpucert", "gpucert"))
    assert cleaned.code == 0, cleaned


def test_first_pod_that_a_new_quota_missed_is_no_fault(cluster):
    """Admission learns of a quota from a cache, and the controller does not count again when a pod appears."""
    missed = []

    def meddle(request):
        if request.command != "POST" or not request.path.endswith("/pods") or b"-quota-" not in request.body:
            return request.forward()
        with request.upstream() as response:
            (quota,) = cluster.list(QUOTAS, "default")
            unused = {"status": {"used": dict.fromkeys(quota["status"]["used"], "0")}}
            missed.append(cluster.api.patch(QUOTAS.path("default", name_of(quota)) + "/status", unused))
            return request.reply(response.status, response.data)

    with proxy(cluster, meddle) as server:
        run = cluster.run("-m", "scheduling", "-k", "quota", "--node", "gpu-1", kubeconfig=server.kubeconfig)
    assert len(missed) == 1
    assert run.check("scheduling.quota")["outcome"] == "passed", run


def test_namespaced_role_without_the_priority_classes_runs_no_pod(cluster):
    run = confined(cluster, *SMOKE)
    assert run.code == 5, run
    assert "create priorityclasses" in run.check("cuda.vectoradd", "gpu-1")["message"]


@pytest.mark.usefixtures("classes")
def test_missing_permission_leaves_untested_only_what_needs_it(cluster):
    without(cluster, "resourcequotas", "create")
    run, dry = confined(cluster, "-m", CORE), confined(cluster, "-m", CORE, "--dry-run")
    assert (run.code, run.having("untested")) == (5, {"scheduling.quota"}), run
    assert "not allowed to create resourcequotas" in run.check("scheduling.quota")["message"]
    assert dry.code == 5
    assert "Missing permissions:\n  create resourcequotas\n" in dry.output


@pytest.mark.usefixtures("classes")
def test_run_that_could_not_clean_up_creates_nothing(cluster):
    without(cluster, "pods", "delete")
    run = confined(cluster, *SMOKE)
    assert (run.code, run.coverage, run.check("inventory.ready", "gpu-1")["outcome"]) == (5, (0, 4), "passed")
    assert "not allowed to delete pods" in run.output
    assert cluster.leftovers() == []


def test_account_that_may_not_list_nodes_is_told_so(cluster):
    run = cluster.run(kubeconfig=cluster.service_account("default", "default"))
    assert run.code == 3
    assert 'cannot list resource "nodes"' in run.output


def test_openshift_namespace_decides_the_user(cluster):
    notes = {"openshift.io/sa.scc.uid-range": "1000680000/10000"}
    cluster.api.create(NAMESPACES.path(), {"metadata": {"name": "project", "annotations": notes}})
    run, pods = sent_pods(cluster, *SMOKE, namespace="project")
    assert run.code == 0, run
    assert {each["spec"]["securityContext"]["runAsUser"] for each in pods} == {1000680000}


def test_mirror_secrets_and_patches_reach_the_pods_and_no_secret_reaches_a_report(cluster):
    login = base64.b64encode(b'{"auths": {"registry.example.com": {"password": "hunter2"}}}').decode()
    secret = {"metadata": {"name": "login", "namespace": "default"}, "type": "kubernetes.io/dockerconfigjson"}
    container = {"name": "probe", "env": [{"name": "API_TOKEN", "value": "hunter2"}]}
    with cluster.having({"apiVersion": "v1", "kind": "Secret", **secret, "data": {".dockerconfigjson": login}}):
        run, pods = sent_pods(
            cluster,
            *SMOKE,
            mirror="registry.example.com/m",
            pull_secrets={"namespace": "default", "names": ["login"]},
            patches={"pod": {"metadata": {"labels": {"queue": "checks"}}, "spec": {"containers": [container]}}},
        )
    assert run.code == 0, run
    spec = pods[0]["spec"]
    assert spec["containers"][0]["image"].startswith("registry.example.com/m/nvidia/k8s/cuda-sample:")
    assert spec["imagePullSecrets"][0]["name"].endswith("-pull-0")
    assert pods[0]["metadata"]["labels"]["queue"] == "checks"
    assert "nodeName" not in spec
    for secret_text in (login, "hunter2", yaml.safe_load(cluster.kubeconfig.read_text())["users"][0]["user"]["token"]):
        assert secret_text not in run.everything_written()
    assert cluster.leftovers() == []


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"namespace": "nowhere"}, "no namespace 'nowhere'"),
        ({"pull_secrets": {"namespace": "kube-system", "names": ["nope"]}}, "no secret 'nope'"),
    ],
    ids=["namespace", "secret"],
)
def test_config_that_names_what_is_not_there(cluster, config, said):
    run = cluster.run(config=config)
    assert run.code == 4
    assert said in run.output


def test_webhook_that_raises_the_priority_stops_every_probe(cluster):
    def promote(pod):
        del pod["spec"]["priorityClassName"]
        return pod

    run, pods = sent_pods(cluster, *SMOKE, rewrite=promote, namespace="default")
    assert (run.code, pods) == (5, []), run
    assert "might evict a tenant" in run.output


def test_refused_pod_is_untested_in_the_clusters_own_words(cluster):
    policy = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cost-centre}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "false", message: "<b>[red]name a cost centre\\e[2J</b>"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cost-centre}
spec: {policyName: cost-centre, validationActions: [Deny]}
"""

    def admitted():
        pod = {"metadata": {"name": "x"}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
        try:
            return cluster.api.create(PODS.path("default"), pod, dry_run=True)
        except Exception:
            return None

    with cluster.having(policy):
        eventually(lambda: not admitted())
        run = cluster.run(*SMOKE)
    eventually(admitted)
    assert (run.code, run.causes()) == (5, []), run
    assert r"<b>[red]name a cost centre\x1b[2J</b>" in run.output


def test_gated_pod_and_suspended_job_are_untested(cluster):
    timeouts = {"schedule": "4s"}
    gate = {"pod": {"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}}
    gated = cluster.run(*SMOKE, config={"patches": gate, "timeouts": timeouts})
    assert (gated.code, gated.causes()) == (5, []), gated
    assert "gated by kueue.x-k8s.io/admission" in gated.output

    suspended = cluster.run(
        "-k", "contention", config={"patches": {"job": {"spec": {"suspend": True}}}, "timeouts": timeouts}
    )
    assert (suspended.code, suspended.causes()) == (5, []), suspended
    assert "stayed suspended: Job suspended" in suspended.output
    assert cluster.leftovers() == []
