"""Newer kinds of DRA device on the real scheduler, and tenants that cannot preempt a probe."""

import pytest

from gpucert.kube.objects import PODS
from support.cluster import eventually, sandbox, tenant

DRA = {"stack": "dra", "gpus": 2, "runtime_class": None}
NODES = {
    "consumable": {**DRA, "dra_devices": "consumable"},
    "consumed": {**DRA, "dra_devices": "consumable"},
    "partitioned": {**DRA, "dra_devices": "dynamic-mig"},
    "partitions": {**DRA, "dra_devices": "partitions-only", "states": {n: {"mig": ["7g.40gb"]} for n in range(2)}},
    "tainted": DRA,
    "many": {**DRA, "gpus": 5, "states": {n: {"mig": ["1g.5gb"] * 7} for n in range(5)}},
    "slow": {**DRA, "gpus": 1, "kernel_seconds": 300},
    "hami": {"stack": "hami", "gpus": 1, "runtime_class": None, "kernel_seconds": 300},
    "plain": {"gpus": 1},
}
RULE = """
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: repair}
spec:
  deviceSelector: {driver: gpu.nvidia.com, pool: tainted, device: gpu-0}
  taint: {key: example.com/repair, effect: NoSchedule}
"""


def claimer(name, node, device_class="gpu.nvidia.com"):
    metadata = {"name": name, "namespace": "default"}
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": device_class}}]}}
    pod = tenant(name, node, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])
    pod["spec"]["containers"][0]["resources"] = {"claims": [{"name": "gpu"}]}
    return {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": spec}, pod


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nodes = [{"name": name, **machine} for name, machine in NODES.items()]
    with sandbox(tmp_path_factory.mktemp("dra"), nodes, control_plane={"dra_alpha": True}) as running:
        running.apply(RULE, *claimer("sharer", "consumed"), *claimer("slicer", "partitioned", "mig.nvidia.com"))
        running.await_running("sharer", "slicer")
        yield running


@pytest.fixture(scope="module")
def run(cluster):
    named = [word for name in NODES.keys() - {"slow", "hami"} for word in ("--node", name)]
    config = {"timeouts": {"schedule": "30s"}}
    return cluster.run(*named, "--profile", "nightly", "-m", "inventory or driver or cuda or dra", config=config)


def gpus_of(run, node):
    (found,) = (each for each in run.result["nodes"] if each["name"] == node)
    return [each["uuid"] for each in found["gpus"] if each["tested"]], found["gpus_found"]


def test_nothing_is_blamed(run):
    assert (run.code, run.causes(), run.having("error")) == (5, [], set()), run


@pytest.mark.parametrize("node", ["consumable", "partitions", "many", "plain"])
def test_every_free_card_is_tested(run, node):
    tested, found = gpus_of(run, node)
    assert len(tested) == found == NODES[node]["gpus"]
    assert not run.having("untested", node)


@pytest.mark.parametrize(("node", "holder"), [("consumed", "sharer"), ("partitioned", "slicer"), ("tainted", "repair")])
def test_card_in_other_hands_is_left_alone(cluster, run, node, holder):
    (machine,) = (each for each in cluster.sandbox.scenario.nodes if each.name == node)
    assert gpus_of(run, node) == ([machine.card_uuid(1)], 2)
    assert holder in run.check("cuda.vectoradd", node)["message"]
    assert run.check("cuda.vectoradd", node)["unavailable"]


def test_probe_gives_way_to_a_tenant_that_cannot_preempt_it(cluster):
    running = cluster.start("--node", "slow", "--node", "hami", "-m", "cuda")
    eventually(lambda: len(cluster.probes("Running")) == 2)
    with cluster.having(*claimer("by-claim", "slow"), tenant("by-hami", "hami")):
        run = running.end()
        assert run.code == 5, run
        assert "default/by-claim" in run.check("cuda.vectoradd", "slow")["message"]
        assert "default/by-hami" in run.check("cuda.vectoradd", "hami")["message"]
        cluster.await_running("by-claim")
    assert not cluster.list(PODS, labelSelector="gpucert.io/run")
