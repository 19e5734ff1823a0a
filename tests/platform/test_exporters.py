"""GPUs that tenants hold are watched through the exporter, and its series are followed into a real Prometheus."""

import contextlib
import http.server
import re
import subprocess
import threading

import pytest
import urllib3
import yaml

from gpucert.kube import forward, objects
from support.cluster import eventually, sandbox
from support.programs import program


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nodes = [{"name": name, "stack": "operator", "gpus": 1} for name in ("idle", "working", "failing")]
    tenants = [{"name": f"on-{each['name']}", "node": each["name"]} for each in nodes]
    faults = ["idle-tenants@idle", "fatal-xid@failing"]
    with sandbox(tmp_path_factory.mktemp("exporters"), nodes, faults, tenants=tenants) as running:
        yield running


def scraped(cluster, node):
    selectors = {"labelSelector": "app=nvidia-dcgm-exporter", "fieldSelector": f"spec.nodeName={node}"}
    (pod,) = cluster.list(objects.PODS, **selectors)
    return forward.get(cluster.api, "gpu-operator", objects.name_of(pod), 9400, "/metrics")


@contextlib.contextmanager
def target(text):
    class Metrics(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Metrics) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@contextlib.contextmanager
def prometheus(folder, address):
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    job = {"job_name": "dcgm", "scrape_interval": "1s", "static_configs": [{"targets": [address]}]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*command, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=log)
    try:
        listening = eventually(lambda: re.search(r'"Listening on".*address=(\S+)', (folder / "log").read_text()))
        url = f"http://{listening[1]}"
        eventually(lambda: b"UUID" in urllib3.request("GET", f"{url}/api/v1/labels").data)
        yield url
    finally:
        process.kill()
        process.wait()


def test_busy_gpus_are_watched(cluster):
    run = cluster.run("-m", "metrics", "-k", "not load")
    assert run.having("failed") == run.having("failed", "failing") == {"metrics.xid"}, run
    assert "reserved by default/on-idle, and idle" in run.check("metrics.idle", "idle")["warnings"][0]
    assert run.check("metrics.idle", "working")["warnings"] == []
    assert cluster.probes() == []


def test_series_must_reach_prometheus(cluster, tmp_path):
    with target(scraped(cluster, "working")) as address, prometheus(tmp_path, address) as url:
        run = cluster.run("-m", "metrics", "-k", "prometheus", config={"prometheus": {"url": url}})
    assert run.check("metrics.prometheus", "working")["outcome"] == "passed", run
    assert [(each["layer"], each["nodes"]) for each in run.causes()] == [("monitoring", ["failing", "idle"])]


def test_server_that_is_no_prometheus_is_an_error(cluster):
    with target("<html>Sign in</html>") as address:
        run = cluster.run("-m", "metrics", "-k", "prometheus", config={"prometheus": {"url": f"http://{address}"}})
    assert (run.code, run.having("error")) == (5, {"metrics.prometheus"}), run
    assert "Sign in" in run.check("metrics.prometheus", "idle")["message"]
