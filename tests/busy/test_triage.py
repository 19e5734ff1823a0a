"""`--profile triage`, and its checks in other profiles."""

import json
import time

import pytest

from gpucert.kube import forward, objects
from support import ROOT
from support.cli import GPUCERT
from support.cluster import eventually, sandbox
from support.servers import prometheus_with

TRIAGE = ("--profile", "triage")
FAULTS = {
    "fatal-xid": "triage.xid",
    "ecc-errors": "triage.memory",
    "row-remap-failed": "triage.memory",
    "row-remap-pending": "triage.memory",
    "overheating": "triage.slowdown",
    "off-the-bus": "triage.observed",
    "no-host-engine": "operator.operands",
}
ODD = ("slow-gpu", "application-xid", "pcie-replays")
PLAIN = {"name": "plain", "gpus": 1}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nodes = [{"name": name, "exporter": True} for name in ("well", *FAULTS, *ODD)]
    nodes += [{"name": "terse", "exporter": True, "exporter_counters": "default", "cordoned": True}, PLAIN]
    tenants = [{"name": f"on-{each['name']}", "node": each["name"], "gpus": each.get("gpus", 4)} for each in nodes]
    faults = [f"{name}@{name}" for name in (*FAULTS, *ODD)]
    with sandbox(tmp_path_factory.mktemp("triage"), nodes, faults, tenants=tenants) as running:
        yield running


@pytest.fixture(scope="module")
def reader(cluster):
    """The kubeconfig of an account that has only the read rights of the manifests."""
    rbac, account = ROOT / "manifests/rbac", {"kind": "ServiceAccount", "name": "default", "namespace": "default"}
    operands = (rbac / "operands.yaml").read_text().replace("gpu-operator", "monitoring")
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "triage"},
        "roleRef": {"kind": "ClusterRole", "name": "gpucert-triage"},
        "subjects": [account],
    }
    own = operands.replace("name: gpucert, namespace: gpucert", "name: default, namespace: default")
    cluster.apply((rbac / "triage.yaml").read_text(), own, binding)
    return cluster.service_account("default", "default")


@pytest.fixture(scope="module")
def run(cluster, reader):
    return cluster.run(*TRIAGE, kubeconfig=reader, quick=False)


def suspects(run, node):
    return [each for each in run.result["suspects"] if each["node"] == node]


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_of_a_busy_gpu_is_found_with_read_rights(run, fault):
    assert run.having("failed", fault) == {FAULTS[fault]}, run


def test_suspects_are_ranked_and_have_their_tenants(run, cluster):
    (machine,) = (each for each in cluster.sandbox.scenario.nodes if each.name == "ecc-errors")
    (suspect,) = suspects(run, "ecc-errors")
    assert (suspect["gpu"], suspect["pods"]) == (machine.card_uuid(2), ["default/on-ecc-errors"])
    failing = [bool(each["faults"]) for each in run.result["suspects"]]
    assert failing == [True] * 5 + [False] * 3
    for name in ("summary.html", "summary.md"):
        assert "held by default/on-ecc-errors" in (run.folder / name).read_text()


@pytest.mark.parametrize(("node", "words"), list(zip(ODD, ("1269 MHz", "XID 31", "45000 replays"), strict=True)))
def test_oddity_only_warns(run, node, words):
    (suspect,) = suspects(run, node)
    assert not run.having("failed", node)
    assert words in suspect["warnings"][0]


def test_gpu_without_metrics_leaves_the_run_incomplete(cluster):
    run = cluster.run(*TRIAGE, "--node", "well,plain")
    assert (run.code, run.check("triage.observed", "plain")["outcome"]) == (5, "untested"), run
    assert cluster.run(*TRIAGE, "--node", "well,plain", "--dry-run").code == 5


def test_pass_is_observed_and_earns_no_credit(cluster, tmp_path):
    run = cluster.run("-m", "triage", "--node", "well,terse", cwd=tmp_path)
    assert (run.code, run.coverage) == (0, (0, 8)), run
    assert "8 of 8 GPUs observed, not tested" in run.output
    assert "export no count of ECC errors" in run.output
    later = cluster.run("--profile", "smoke", "--node", "well", config={"expect": {"max_age": "1d"}}, cwd=tmp_path)
    assert later.code == 5, later


def test_other_profiles_watch_the_gpus_that_they_cannot_get(cluster):
    waiver = {"check": "driver.ecc", "nodes": ["ecc-errors"], "reason": "ordered", "expires": "2099-01-01"}
    run = cluster.run("--profile", "smoke", "--node", "overheating,ecc-errors,plain", config={"waivers": [waiver]})
    assert [(each["layer"], each["nodes"]) for each in run.causes()] == [("hardware", ["overheating"])], run
    assert run.check("triage.observed", "plain")["outcome"] == "not_applicable"


def test_json_is_alone_on_standard_output(cluster, tmp_path):
    program = ("sh", "-c", 'exec "$@" >result', "sh", *GPUCERT)
    run = cluster.run(*TRIAGE, "--node", "fatal-xid", "--json", program=program, cwd=tmp_path)
    assert (run.code, json.loads((tmp_path / "result").read_text())) == (1, run.result), run
    assert "FAIL" in run.output


def test_prometheus_shows_what_has_scrolled_past(cluster, tmp_path):
    (pod,) = cluster.list(objects.PODS, "monitoring", fieldSelector="spec.nodeName=well")
    page = eventually(lambda: forward.get(cluster.api, "monitoring", objects.name_of(pod), 9400, "/metrics"))
    page = page.replace(',pod="', ',pod="exporter",exported_pod="').replace(',namespace="', ',exported_namespace="')
    page = page.replace("{", '{cluster="a",')
    cards = [line[line.index("{") : line.index("}") + 1] for line in page.splitlines() if "SM_CLOCK{" in line]

    def at(minutes):
        own = [line for line in page.splitlines() if "REPLAY" not in line and (minutes > 10 or cards[3] not in line)]
        own.append(f"DCGM_FI_DEV_XID_ERRORS{cards[0]} {79 if minutes == 20 else 0 if minutes > 20 else 45}")
        own.append(f"DCGM_FI_DEV_XID_ERRORS{cards[1]} {48 * (minutes > 35)}")
        own.append("DCGM_FI_DEV_XID_ERRORS" + cards[1].replace('cluster="a"', 'cluster="b"') + " 79")
        own.append(f"DCGM_FI_DEV_PCIE_REPLAY_COUNTER{cards[2]} {50 * (40 - minutes)}")
        return "\n".join(own)

    with prometheus_with(tmp_path, {int(time.time()) - 60 * each: at(each) for each in range(40)}) as url:
        settings = {"url": url, "lookback": "30m", "labels": {"cluster": "a"}}
        run = cluster.run(*TRIAGE, "--node", "well,fatal-xid", config={"prometheus": settings})
    said = {each["gpu"]: each["faults"] for each in suspects(run, "well")}
    uuids = [card.partition('UUID="')[2].partition('"')[0] for card in cards]
    assert said == {uuids[0]: ["it has had XID 79"], uuids[2]: ["its PCIe link has had 50 replays a minute"]}, run
    assert suspects(run, "well")[0]["pods"] == ["default/on-well"]
    assert uuids[3] in run.check("triage.observed", "well")["message"]
    assert run.having("failed", "fatal-xid") == {"triage.xid"}, "a node that Prometheus lacks is read directly"
