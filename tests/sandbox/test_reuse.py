"""One control plane serves one scenario after another."""

import pytest

from gpucert.kube.objects import EVENTS, NAMESPACES, NODES, PODS, name_of
from gpucert.sandbox.model.machine import Scenario
from support.cluster import sandbox, tenant

LINGERS = {"metadata": {"name": "lingers", "finalizers": ["example.com/never"]}}


def test_nothing_of_a_scenario_reaches_the_next(tmp_path):
    nodes = [{"name": "gpu", "gpus": 1, "stack": "plugin"}, {"name": "other", "gpus": 0}]
    with sandbox(tmp_path, nodes, ["webhook-dead", "scheduler-down"], tenants=[{"name": "a", "node": "gpu"}]) as first:
        first.api.create(NAMESPACES.path(), LINGERS)
        with pytest.raises(ValueError, match="other settings"):
            first.sandbox.load(Scenario(kubernetes="1.33"))

    with sandbox(tmp_path, [{"name": "gpu", "gpus": 2, "runtime_class": None}]) as second:
        assert second.sandbox is first.sandbox
        assert [each["status"]["capacity"]["nvidia.com/gpu"] for each in second.list(NODES)] == ["2"]
        assert "lingers" not in map(name_of, second.list(NAMESPACES))
        assert list(map(name_of, second.list(PODS))) == ["nvidia-device-plugin-gpu"]
        assert second.list(EVENTS, fieldSelector="involvedObject.name=a") == []
        second.apply(tenant("a", "gpu", 2))
        second.await_running("a")
