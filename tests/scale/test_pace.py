"""What may hold a run up, and what may not: a hung node, and the rate limit."""

import os
import signal
import time

import pytest

from gpucert.kube.throttle import BURST_SECONDS
from support.cluster import eventually, sandbox
from support.proxy import proxy

SMOKE = ("--profile", "smoke")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("pace"), [{"name": "gpu", "copies": 8, "gpus": 1}]) as found:
        yield found


def test_a_hung_node_holds_up_no_other_nodes_next_probe(cluster):
    with cluster.changed("gpu-1", states={0: {"kernels": "hang"}}):
        running = cluster.start("-m", "cuda or runtime", "--profile", "nightly", "--node", "gpu-1", "--node", "gpu-2")
        eventually(lambda: running.output.count("  gpu-2  ") >= 2)
        hung = eventually(
            lambda: [x["spec"]["nodeName"] for x in cluster.probes("Running") if "survey" in x["metadata"]["name"]]
        )
        os.killpg(running.process.pid, signal.SIGINT)
        run = running.end()
    assert hung == ["gpu-1"], run
    assert run.check("cuda.vectoradd", "gpu-2")["outcome"] == "passed"


def test_workers_share_the_rate_limit(cluster):
    """A slow machine only spreads the requests further."""
    rate, sent = 4, []

    def note(request):
        if (request.command == "POST" and request.path.endswith("/pods")) or "/log" in request.path:
            sent.append(time.monotonic())
        request.forward()

    with proxy(cluster, note) as server:
        config = {"limits": {"requests_per_second": rate}}
        run = cluster.run(*SMOKE, "-n", "2", kubeconfig=server.kubeconfig, config=config)
    assert (run.code, run.coverage) == (0, (8, 8)), run
    # Each worker has half the rate for its 8 requests that wait, and for at least 3 deletions between them.
    assert max(sent) - min(sent) >= (8 + 3 - 2) / (rate / 2) - BURST_SECONDS - 0.5


def test_an_interrupt_cleans_up_past_the_requests_that_wait(cluster):
    with proxy(cluster) as server:
        running = cluster.start(*SMOKE, kubeconfig=server.kubeconfig, config={"limits": {"requests_per_second": 3}})
        eventually(cluster.probes)
        os.killpg(running.process.pid, signal.SIGINT)
        run = running.end()
    assert run.code == 2, run
    assert sum(method == "POST" and path.endswith("/pods") for method, path in server.seen) < 8
    assert cluster.leftovers() == []


def test_the_stalest_nodes_go_first_and_are_reported_in_their_place(cluster):
    """The limit leaves the second worker with no node."""
    names, created = [f"gpu-{number}" for number in range(1, 5)], []

    def note(request):
        if request.command == "POST" and request.path.endswith("/pods"):
            created.extend(name for name in names if f'"{name}"' in str(request.body))
        request.forward()

    with proxy(cluster, note) as server:
        earlier = cluster.run(*SMOKE, "--node", "gpu-1", "--node", "gpu-3", kubeconfig=server.kubeconfig)
        created.clear()
        words = (*SMOKE, "-n", "2", *(f"--node={name}" for name in names))
        run = cluster.run(*words, kubeconfig=server.kubeconfig, cwd=earlier.cwd, config={"limits": {"pods": 1}})
    assert (run.code, run.coverage) == (0, (4, 4)), run
    assert created == ["gpu-2", "gpu-4", "gpu-1", "gpu-3"]
    assert [each["node"] for each in run.result["checks"] if each["id"] == "cuda.vectoradd"] == names
