"""Shared, partitioned and unlabelled GPUs are counted as cards, and each card is reached."""

import pytest

from support.cli import CORE
from support.cluster import sandbox

SEVEN = {"mig": ["1g.5gb"] * 7}
LAYOUTS = {
    "sliced": {"gpus": 2, "sharing": {"replicas": 3}},
    "renamed": {"gpus": 2, "sharing": {"replicas": 2, "rename": True}, "stale_resources": {"nvidia.com/gpu": 0}},
    "mps": {"gpus": 2, "sharing": {"replicas": 2, "strategy": "mps"}},
    "sliced-unlabelled": {"gpus": 1, "card": "rtx-2080", "gfd": False, "sharing": {"replicas": 4}},
    "sliced-stale-labels": {"gpus": 1, "sharing": {"replicas": 2}, "labels": {"nvidia.com/gpu.replicas": "1"}},
    "unlabelled": {"gpus": 2, "card": "t4", "gfd": False, "runtime_class": None},
    "miscounted": {"gpus": 2, "labels": {"nvidia.com/gpu.count": "1"}},
    "mig-single": {"gpus": 1, "states": {0: SEVEN}},
    "mig-mixed": {
        "gpus": 3,
        "mig_strategy": "mixed",
        "states": {0: {"mig": ["3g.20gb", "1g.5gb"]}, 1: {"mig": ["1g.5gb"]}},
    },
    "aks": {"gpus": 1, "taints": [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}]},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("layouts"), [{"name": k, **v} for k, v in LAYOUTS.items()]) as running:
        yield running


@pytest.fixture(
    scope="module",
    params=["inventory or driver or cuda", pytest.param(CORE, marks=pytest.mark.thorough)],
    ids=["light", "with-scheduling"],
)
def run(request, cluster):
    return cluster.run("--profile", "nightly", "-m", request.param)


def test_all_pass(run):
    assert run.code == 0, run


@pytest.mark.parametrize("name", LAYOUTS)
def test_cards_are_counted_and_tested(run, name):
    (node,) = (each for each in run.result["nodes"] if each["name"] == name)
    assert node["gpus_found"] == sum(each["tested"] for each in node["gpus"]) == LAYOUTS[name]["gpus"]
    warnings = [warning for each in run.result["checks"] if each["node"] == name for warning in each["warnings"]]
    assert bool(warnings) == (name == "miscounted"), warnings


def test_bad_card_is_found_behind_slices_and_partitions(cluster):
    wrong = {"kernels": "wrong"}
    with cluster.changed("sliced", states={1: wrong}), cluster.changed("mig-single", states={0: SEVEN | wrong}):
        run = cluster.run("--profile", "smoke")
    (cause,) = run.causes()
    assert (cause["nodes"], len(cause["gpus"])) == (["mig-single", "sliced"], 2)
