"""`metrics.prom` and the example files, in the programs that they are for."""

import socket
import subprocess
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from gpucert.model.results import Selected
from gpucert.report import prometheus
from support import ROOT
from support.cluster import eventually
from support.programs import call, program
from support.results import FIRST_DAY, Fleet, written

NIGHTLY = ROOT / "manifests/nightly"
RULES = yaml.safe_load((NIGHTLY / "alerts.yaml").read_text())["groups"][0]["rules"]


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def value(text, name, **labels):
    (found,) = (e.value for e in samples(text) if e.name == f"gpucert_{name}" and labels.items() <= e.labels.items())
    return found


def ailing_run(day=0):
    fleet = Fleet()
    fleet.faults, fleet.busy = {("driver.ecc", "GPU-n1-0"): "errors"}, {"GPU-n2-0"}
    waiver = {"check": "llm.*", "nodes": ["n1"], "reason": "ordered", "expires": "2026-03-05"}
    return fleet.run(day, config={"expect": {"max_age": "1d"}, "waivers": [waiver]})


def test_failed_run_keeps_the_last_success(tmp_path):
    written(tmp_path, Fleet().run(0))
    text = (written(tmp_path, ailing_run(1)) / "metrics.prom").read_text()
    call("promtool", "check", "metrics", input=text)
    assert [value(text, "verdict", verdict=each) for each in ("pass", "fail", "incomplete")] == [0, 1, 0]
    assert value(text, "coverage_ratio") == 7 / 8
    assert value(text, "last_success_timestamp_seconds") == FIRST_DAY.timestamp()
    assert value(text, "measurement", gpu_uuid="GPU-n1-1") == pytest.approx(100, rel=0.03)


@pytest.mark.parametrize(
    ("result", "hours", "firing"),
    [
        (Fleet().run, 1, set()),
        (Fleet().run, 40, {"NotRunning"}),
        (lambda: Fleet().run(simulated=True), 1, {"NotRunning"}),
        (ailing_run, 1, {"Failed", "NodeFault", "GpusOverdue", "NoRecentPass", "WaiverExpiring"}),
    ],
    ids=["healthy", "stale", "simulated", "ailing"],
)
def test_alerts(tmp_path, result, hours, firing):
    series = []
    for each in samples((written(tmp_path, result()) / "metrics.prom").read_text()):
        labels = ",".join(f'{name}="{text}"' for name, text in each.labels.items())
        # promtool's clock starts at zero.
        shift = FIRST_DAY.timestamp() if each.name.endswith("timestamp_seconds") else 0
        series.append({"series": f"{each.name}{{{labels}}}", "values": f"{each.value - shift:f}+0x{hours * 12}"})
    expectations = [
        {
            "expr": f'count(ALERTS{{alertname="{rule["alert"]}", alertstate="firing"}})',
            "eval_time": f"{hours}h",
            "exp_samples": [{"labels": "{}", "value": 1}] if rule["alert"].removeprefix("Gpucert") in firing else [],
        }
        for rule in RULES
    ]
    test = {"interval": "5m", "input_series": series, "promql_expr_test": expectations}
    document = {"rule_files": [str(NIGHTLY / "alerts.yaml")], "evaluation_interval": "5m", "tests": [test]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(document))
    assert "SUCCESS" in call("promtool", "test", "rules", tmp_path / "test.yaml")


@pytest.fixture
def gateway():
    """Its address, and a function that reads it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())

    def scraped():
        try:
            return urllib.request.urlopen(f"http://{address}/metrics").read().decode()
        except OSError:
            return None

    words = [program("prometheus-pushgateway"), f"--web.listen-address={address}", "--persistence.file="]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(scraped, 30)
            yield f"http://{address}", scraped
        finally:
            process.kill()


def test_push_keeps_clusters_apart_and_a_narrowed_run_speaks_only_for_itself(gateway):
    address, scraped = gateway

    def groups(*runs):
        for result, cluster, nodes in runs:
            update = {"cluster_name": cluster, "selected": Selected(nodes=nodes)}
            prometheus.push(address, result.model_copy(update=update), None)
        verdicts = (each.labels for each in samples(scraped()) if each.name == "gpucert_verdict" and each.value)
        return {(each.get("cluster", ""), each.get("selection", "")): each["verdict"] for each in verdicts}

    old = urllib.request.Request(f"{address}/metrics/job/gpucert/profile/nightly", b"gpucert_old 1\n", method="PUT")
    urllib.request.urlopen(old).close()
    found = groups((ailing_run(), "a", []), (Fleet().run(), "b", []), (Fleet().run(), "a", ["n2"]))
    assert found == {("a", ""): "fail", ("b", ""): "pass", ("a", "--node n2"): "pass"}
    assert "gpucert_node_fault{" in scraped()
    assert "gpucert_old" not in scraped()
    assert groups((Fleet().run(), "a", [])) == {("a", ""): "pass", ("b", ""): "pass"}


def test_push_replaces_the_last_real_run_and_a_simulated_one_does_not(gateway):
    address, scraped = gateway
    for result in (ailing_run(), Fleet().run(1), ailing_run(2).model_copy(update={"simulated": True})):
        prometheus.push(address, result, None)
    text = scraped()
    assert value(text, "verdict", job="gpucert", verdict="pass") == 1
    assert [each.labels["job"] for each in samples(text) if each.name == "gpucert_node_fault"] == ["gpucert-simulated"]


def test_workflow_passes_actionlint():
    assert call("actionlint", NIGHTLY / "github-actions.yaml") == ""
