"""From what a node offers to what a pod asks for, and what a failed pair's output means."""

import json
from dataclasses import replace

import pytest

from gpucert.config.fabric import Fabric
from gpucert.fabric import meeting, ways
from gpucert.inventory.network import Networks
from gpucert.inventory.node import INSTANCE_TYPE, parse_node
from gpucert.kube.labels import selects
from gpucert.model.outcomes import ClusterFault, NotApplicable, Untested
from gpucert.parsers.transcript import Command

MULTUS = "k8s.v1.cni.cncf.io/networks"


def node(offers=(), labels=(), **fields):
    amounts = {"nvidia.com/gpu": "8", **dict(offers)}
    metadata = {"name": "n", "labels": {"nvidia.com/gpu.product": "H100", **dict(labels)}}
    return replace(
        parse_node({"metadata": metadata, "status": {"capacity": amounts, "allocatable": amounts}}), **fields
    )


@pytest.mark.parametrize(
    ("offers", "kind", "resources"),
    [
        ({}, "tcp", {}),
        ({"intel.com/sriov_netdevice": "8", "example.com/processors": "1", "example.com/library": "1"}, "tcp", {}),
        ({"rdma/ib": "1k"}, "rdma", {"rdma/ib": 1}),
        ({"rdma/ib": "8"}, "rdma", {"rdma/ib": 8}),
        ({"rdma/rail0": "63", "rdma/rail1": "63"}, "rdma", {"rdma/rail0": 1, "rdma/rail1": 1}),
        (
            {"vpc.amazonaws.com/efa": "32", "hugepages-2Mi": "10256Mi"},
            "efa",
            {"vpc.amazonaws.com/efa": 32, "hugepages-2Mi": 5 * 2**30},
        ),
    ],
)
def test_resources(offers, kind, resources):
    way = ways.way_of(node(offers), Fabric())
    assert (way.kind, way.resources, way.annotations) == (kind, resources, {})


def test_one_pool_of_nics_gets_an_attachment_for_each_gpu_and_a_pool_a_rail_gets_one():
    networks = Networks({f"x.com/rail{n}": (f"net/rail{n}",) for n in (0, 1)})
    one, two = (
        ways.way_of(node({f"x.com/rail{n}": "64" for n in rails}, networks=networks), Fabric())
        for rails in ([0], [0, 1])
    )
    assert (one.resources, one.annotations[MULTUS]) == ({"x.com/rail0": 8}, ",".join(["net/rail0"] * 8))
    assert (set(two.resources.values()), two.annotations[MULTUS]) == ({1}, "net/rail0,net/rail1")


def test_gib_names_each_rdma_network():
    offers = {f"networking.gke.io.networks/{x}": "1" for x in ("gvnic-1", "rdma-0", "rdma-0.IP", "rdma-1")}
    interfaces = json.loads(ways.way_of(node(offers), Fabric()).annotations["networking.gke.io/interfaces"])
    assert [tuple(each.values()) for each in interfaces] == [
        ("eth0", "default"),
        ("eth2", "rdma-0"),
        ("eth3", "rdma-1"),
    ]


@pytest.mark.parametrize(
    ("unsuited", "advice"),
    [
        (node({"nvidia.com/hostdev": "8"}), "fabric.networks"),
        (node(rdma_devices=8), "fabric.device_class"),
        (node({"networking.gke.io.networks/vpc1": "1"}, {INSTANCE_TYPE: "a3-megagpu-8g"}), "TCPXO"),
    ],
)
def test_what_cannot_be_set_up_is_untested(unsuited, advice):
    with pytest.raises(Untested, match=advice):
        ways.way_of(unsuited, Fabric())


def test_config_overrides_discovery():
    own = node({"rdma/ib": "8", "x.com/fast": "4"})
    way = ways.way_of(own, Fabric(resources={"x.com/fast": 2}, networks=["net/a", "net/a"]))
    assert (way.resources, way.annotations) == ({"x.com/fast": 2}, {MULTUS: "net/a,net/a"})
    assert ways.way_of(own, Fabric(transport="tcp")) == ways.TCP
    assert ways.way_of(node(), Fabric(transport="rdma")).rdma
    with pytest.raises(Untested, match=r"x\.com/misspelt"):
        ways.require_part(own, [own], Fabric(resources={"x.com/misspelt": 1}))


def test_node_with_no_fabric_is_at_fault_only_among_its_like():
    bare, joined = node(), node({"rdma/ib": "8"})
    with pytest.raises(ClusterFault):
        ways.require_part(bare, [bare, joined, joined], Fabric())
    with pytest.raises(NotApplicable):
        ways.require_part(other := node(labels={"nvidia.com/gpu.product": "L4"}), [other, joined, joined], Fabric())


def test_switches_come_from_the_platforms_labels_or_the_configs():
    own = node(labels={f"topology.k8s.aws/network-node-layer-{n}": f"nn-{n}" for n in (1, 2, 3)} | {"rack": "r7"})
    assert [each[-4:] for each in ways.switches(own, Fabric())] == ["nn-3", "nn-2", "nn-1"]
    assert ways.switches(own, Fabric(switch_labels=["rack"])) == ("rack=r7",)


@pytest.mark.parametrize(
    ("selector", "due"),
    [
        ({}, True),
        ({"matchLabels": {"a": "2"}}, False),
        ({"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["2"]}]}, True),
        ({"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}, False),
    ],
)
def test_policy_selects(selector, due):
    assert selects(selector, {"a": "1"}) == due


@pytest.mark.parametrize(
    ("kind", "output", "advice"),
    [
        ("rdma", "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "LimitMEMLOCK"),
        ("rdma", "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x", "/dev/shm"),
        ("rdma", "NCCL WARN Bootstrap : no socket interface found", "NCCL_SOCKET_IFNAME"),
        ("efa", "NCCL INFO Using network Socket", "images.pytorch"),
    ],
)
def test_trouble_of_the_probes_own_is_untested(kind, output, advice):
    with pytest.raises(Untested, match=advice):
        meeting.read({"pair": Command('{"met": true}', 0), "rail-0": Command(output, 1)}, ways.Way(kind), "pytorch")


def test_image_without_pytorch_is_untested():
    with pytest.raises(Untested, match=r"images\.pytorch"):
        meeting.read({"pair": Command("ModuleNotFoundError: No module named 'torch'", 1)}, ways.TCP, "pytorch")
