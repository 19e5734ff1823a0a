"""DRA on each release of its API, and control planes that allocate wrongly."""

import pytest

from gpucert.kube.objects import Kind
from support.cluster import sandbox

NODES = [
    {"name": "intel", "gpus": 0, "intel_gpus": 2},
    {"name": "nvidia", "stack": "dra", "gpus": 2, "runtime_class": None},
]
LIFE_CYCLE = {"dra.slices", "dra.claim", "dra.identity", "dra.no_match", "dra.exclusive"}


@pytest.mark.parametrize(("kubernetes", "version"), [("1.32", "v1beta1"), ("1.33", "v1beta2"), ("1.34", "v1")])
def test_life_cycle(tmp_path, kubernetes, version):
    with sandbox(tmp_path, NODES, kubernetes=kubernetes) as cluster:
        assert cluster.api.get("/version")["gitVersion"].startswith(f"v{kubernetes}.")
        run = cluster.run("-m", "dra")
        for kind in ("resourceclaims", "resourceclaimtemplates"):
            assert cluster.list(Kind(f"resource.k8s.io/{version}", kind)) == []
    assert run.code == 0, run
    assert run.having("passed", "nvidia") == LIFE_CYCLE | {"dra.nvidia_device"}
    assert run.having("passed", "intel") == LIFE_CYCLE | {"dra.intel_device", "dra.no_claim"}
    assert run.coverage == (4, 4)
    assert "gpu-vfio" not in run.everything_written()


def test_claims_that_are_tampered_with(tmp_path):
    with sandbox(tmp_path, NODES[:1], ["claims-widened", "claims-capped"]) as cluster:
        run = cluster.run("-m", "dra")
    assert run.having("failed") == {"dra.claim", "dra.no_match", "dra.exclusive"}, run
    assert [each["layer"] for each in run.causes()] == ["scheduler"]


def test_scheduler_that_ignores_gpus(tmp_path):
    with sandbox(tmp_path, [{"name": "gpu-1", "gpus": 1, "sharing": {"replicas": 2}}], ["gpus-ignored"]) as cluster:
        run = cluster.run("-m", "sharing")
    assert run.having("failed") == {"sharing.one_too_many"}, run
    assert [each["layer"] for each in run.causes()] == ["scheduler"]
