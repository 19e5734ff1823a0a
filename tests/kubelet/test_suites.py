"""The unchanged suites on a kubelet that we did not write."""

import contextlib
import signal

import pytest

from gpucert.kube.client import ApiError
from gpucert.kube.objects import NODES, PODS, name_of
from support.cli import CORE
from support.cluster import eventually, tenant
from support.kubelet import NODE, real_kubelet

pytestmark = pytest.mark.kubelet


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with real_kubelet(tmp_path_factory.mktemp("kubelet")) as running:
        yield running


def test_healthy_node_passes_under_pod_security_restricted(cluster):
    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    run = cluster.run("-m", f"{CORE} or runtime", quick=False, config={"patches": {"namespace": restricted}})
    assert run.code == 0, run
    assert run.coverage == (4, 4)
    assert {"scheduling.contention", "scheduling.preemption", "scheduling.quota"} <= run.having("passed")
    assert {"runtime.injection", "runtime.no_leak", "runtime.post_start", "runtime.reuse"} <= run.having("passed")
    assert not run.check("runtime.post_start")["warnings"]
    assert run.result["simulated"]
    assert run.result["nodes"][0]["runtime"].startswith("containerd://")
    assert cluster.leftovers() == []


def test_window_covers_the_gpus_as_tenants_come_and_go(cluster):
    first, second = (tenant(name, NODE, gpus=2, terminationGracePeriodSeconds=1) for name in ("first", "second"))
    with cluster.having(first):
        cluster.await_running("first")
        run = cluster.start("--window", "5m", "--profile", "smoke")
        eventually(lambda: "0 of 1 node done" in run.output)
        with cluster.having(second):
            cluster.await_running("second")
            cluster.api.delete(PODS.path("default", "first"))
            ended = run.end()
            status = cluster.api.get(PODS.path("default", "second"))["status"]
    assert (ended.code, ended.coverage) == (0, (4, 4)), ended
    assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Running", 0)
    assert cluster.leftovers() == []


def test_time_sliced_card_is_shared(cluster):
    gfd = {"count": "1", "replicas": "2", "sharing-strategy": "time-slicing"}
    gfd = {f"nvidia.com/gpu.{key}": value for key, value in gfd.items()}
    cluster.api.patch(NODES.path(name=NODE), {"metadata": {"labels": gfd}})
    try:
        with cluster.changed(NODE, gpus=1, sharing={"replicas": 2}):
            run = cluster.run("-m", "sharing")
    finally:
        cluster.api.patch(NODES.path(name=NODE), {"metadata": {"labels": dict.fromkeys(gfd)}})
    assert (run.code, run.coverage) == (0, (1, 1)), run
    assert {"sharing.together", "sharing.one_too_many", "sharing.two_slots"} <= run.having("passed")


@pytest.mark.parametrize(
    ("changes", "check", "layer", "words"),
    [
        ({"states": {1: {"kernels": "wrong"}}}, "cuda.vectoradd", "hardware", "Result verification failed"),
        ({"states": {1: {"kernels": "hang"}}}, "cuda.vectoradd", "unknown", "hung"),
        ({"states": {1: {"healthy": False}}}, "inventory.allocatable", "hardware", "3 of 4"),
        ({"runtime": "no-injection"}, "driver.visible", "runtime", "nvidia-smi"),
        ({"refusal": "no such device"}, "driver.visible", "device-plugin", "UnexpectedAdmissionError"),
    ],
    ids=["wrong-results", "hang", "unhealthy", "no-injection", "allocation-refused"],
)
def test_device_fault_is_named(cluster, changes, check, layer, words):
    with cluster.changed(NODE, **changes):
        run = cluster.run("--profile", "smoke", config={"timeouts": {"kernel": "3s"}})
    assert run.code == 1, run
    assert run.having("failed") == {check}
    assert [(each["layer"], each["nodes"]) for each in run.causes()] == [(layer, [NODE])]
    assert words in run.check(check)["message"]
    assert cluster.leftovers() == []


def test_topology_manager_gets_narrower_pods(cluster):
    with cluster.changed(NODE, gpus=6, sockets=2):
        run = cluster.run("-m", "driver or cuda")
    assert (run.code, run.coverage) == (0, (6, 6)), run
    assert "TopologyAffinityError" in run.everything_written()


CRASHING_PLUGIN = """
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nvidia-device-plugin, namespace: default}
spec:
  selector: {matchLabels: {app: crashing}}
  template:
    metadata: {labels: {app: crashing}}
    spec:
      containers:
        - name: plugin
          image: example.com/tenant:1
          command: [sh, -c, "echo failed to create FS watcher: too many open files; exit 1"]
"""


def test_crashing_operand_is_quoted_when_its_previous_log_is_gone(cluster):
    def gone():
        for pod in cluster.list(PODS, labelSelector="app=crashing"):
            with contextlib.suppress(ApiError):
                return "unable to retrieve" in cluster.api.text(
                    PODS.path("default", name_of(pod)) + "/log", previous="true"
                )
        return False

    def run_while_gone():
        """A restart of the container brings a previous log back for a while."""
        eventually(gone)
        run = cluster.run("-m", "operator")
        return gone() and run

    with cluster.changed(NODE, plugin="dead"), cluster.having(CRASHING_PLUGIN):
        run = eventually(run_while_gone, seconds=180)
    eventually(lambda: not cluster.list(PODS, labelSelector="app=crashing"))
    assert [each["layer"] for each in run.causes()] == ["device-plugin"], run
    assert "too many open files" in run.causes()[0]["evidence"][0]


def test_runtime_class_without_a_handler_is_blamed_on_the_runtime(cluster):
    with cluster.having("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}"):
        run = cluster.run("--profile", "smoke")
    assert [each["layer"] for each in run.causes()] == ["runtime"], run
    assert 'no runtime for "nvidia" is configured' in run.output


def test_image_that_cannot_be_pulled_is_blamed_on_the_image(cluster):
    never = {"spec": {"containers": [{"name": "probe", "imagePullPolicy": "Never"}]}}
    run = cluster.run(
        "--profile", "smoke", config={"images": {"vectoradd": "example.com/no:1"}, "patches": {"pod": never}}
    )
    assert [each["layer"] for each in run.causes()] == ["image"], run


def test_flood_of_output_is_an_error(cluster):
    with cluster.changed(NODE, log_flood_mb=3):
        run = cluster.run("--profile", "smoke")
    assert run.code == 5, run
    assert run.check("cuda.vectoradd")["outcome"] == "error"


def test_interrupt_leaves_the_tenant_and_nothing_else(cluster):
    with cluster.having(tenant("training", NODE)), cluster.changed(NODE, kernel_seconds=60):
        eventually(lambda: cluster.api.get("/api/v1/namespaces/default/pods/training")["status"]["phase"] == "Running")
        running = cluster.start("--profile", "smoke")
        eventually(lambda: cluster.probes("Running"))
        running.process.send_signal(signal.SIGINT)
        assert running.end().code == 2
        assert cluster.leftovers() == []
        assert cluster.api.get("/api/v1/namespaces/default/pods/training")["status"]["phase"] == "Running"
