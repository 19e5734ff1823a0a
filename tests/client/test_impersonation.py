"""`as` and its fellows, on a real API server."""

import json

import pytest
import yaml

from gpucert.kube import forward, objects
from gpucert.kube.access import Access
from gpucert.kube.client import Api, ApiError
from support.cluster import eventually, sandbox
from support.programs import call

REVIEW = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("as"), [{"name": "gpu", "gpus": 1, "exporter": True}]) as running:
        yield running


def acting(cluster, fields):
    path = cluster.token_kubeconfig()
    config = yaml.safe_load(path.read_text())
    config["users"][0]["user"] |= fields
    path.write_text(yaml.safe_dump(config))
    return path


def test_server_sees_the_same_user_as_for_kubectl(cluster):
    extra = {"example.com/why 100%": ["audit", "nightly"]}
    path = acting(cluster, {"as": "zoë", "as-uid": "7", "as-groups": ["a, b", "c"], "as-user-extra": extra})
    seen = Api(Access.find(path)).create(REVIEW, {})["status"]["userInfo"]
    assert seen == {"username": "zoë", "uid": "7", "groups": ["a, b", "c", "system:authenticated"], "extra": extra}
    by_kubectl = call("kubectl", "--kubeconfig", path, "create", "--raw", REVIEW, "-f", "-", input="{}")
    assert json.loads(by_kubectl)["status"]["userInfo"] == seen


def test_admin_acting_as_a_viewer_is_denied(cluster, ask):
    api = Api(Access.find(acting(cluster, {"as": "viewer", "as-groups": ["system:unauthenticated"]})))
    with pytest.raises(ApiError) as error:
        ask(api)
    assert error.value.denied


def test_groups_count_in_a_port_forward(cluster):
    (pod,) = eventually(lambda: [each for each in cluster.list(objects.PODS) if "exporter" in objects.name_of(each)])
    api = Api(Access.find(acting(cluster, {"as": "zoë", "as-groups": ["a", "system:masters"]})))
    assert "DCGM_FI_DEV_GPU_UTIL" in forward.get(api, pod["metadata"]["namespace"], objects.name_of(pod), 9400, "/")


def test_user_who_may_not_impersonate(cluster, complaint):
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "low", "namespace": "default"}})
    (user,) = yaml.safe_load(cluster.service_account("default", "low").read_text())["users"]
    code, line = complaint(acting(cluster, user["user"] | {"as": "viewer"}))
    assert (code, "cannot impersonate" in line, "manifests/rbac" in line) == (3, True, False), line


@pytest.mark.parametrize(
    "fields",
    [{"as-groups": ["a"]}, {"as": "jo", "as-groups": "a"}, {"as": "jo", "as-user-extra": ["a"]}, {"as": "jo\r\nX: y"}],
    ids=str,
)
def test_bad_impersonation_sends_nothing(mock, complaint, fields):
    mock.write({"token": "first", **fields})
    code, line = complaint(mock.kubeconfig)
    assert (code, "'as" in line, mock.callers) == (3, True, []), line
