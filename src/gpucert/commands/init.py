"""`gpucert init`."""

import argparse
import contextlib
from dataclasses import replace

from packaging.version import Version

from gpucert import config
from gpucert.common.errors import BadUsage, GpucertError
from gpucert.common.text import count
from gpucert.inventory import registry
from gpucert.inventory.discovery import Cluster, Selection, discover
from gpucert.inventory.node import GpuNode
from gpucert.kube import connection, templates
from gpucert.kube.access import Access
from gpucert.model.results import DEFAULT_VENDOR
from gpucert.report.terminal import Screen


def main(arguments: argparse.Namespace) -> int:
    path = arguments.gpucert_config or config.DEFAULT_FILE
    if path.exists():
        raise BadUsage(f"{path} exists already; move it, or name another file with --config")
    with connection.connected(Access.find(arguments.kubeconfig, arguments.context), config.Timeouts().api) as api:
        cluster = discover(api, Selection())
    cluster = replace(cluster, nodes={name: node for name, node in cluster.nodes.items() if node.gpus})
    if not cluster.nodes:
        raise GpucertError(f"{cluster.server} has no GPU node, so there is nothing to expect")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_expectations(cluster) + templates.ROOT.joinpath("gpucert.yaml").read_text(encoding="utf-8"))
    except OSError as error:
        if not isinstance(error, FileExistsError):
            with contextlib.suppress(OSError):  # half of a config expects less, and is in the way of the next try
                path.unlink()
        raise GpucertError(f"cannot write {path}: {error.strerror}") from None
    gpus = count(sum(node.gpus for node in cluster.nodes.values()), "simulated GPU" if cluster.simulated else "GPU")
    Screen().line(f"Wrote {path}, which expects {gpus} on {count(len(cluster.nodes), 'node')}.")
    return 0


def _count_is_sure(node: GpuNode) -> bool:
    return all(registry.named(each).count_is_sure(node) for each in node.vendors)


def _expectations(cluster: Cluster) -> str:
    nodes, vendor = cluster.nodes.values(), registry.named(DEFAULT_VENDOR)
    versions = [vendor.driver_version(node) or "" for node in nodes if vendor.name in node.vendors]
    try:
        driver = f'driver: ">={min(map(Version, versions)).major}"'
    except ValueError:
        driver = '# driver: ">=570" # not every node has a label with its version'
    gpus = f"gpus: {sum(node.gpus for node in nodes)} # physical cards"
    if not all(map(_count_is_sure, nodes)):
        gpus = f"# {gpus}; an estimate, so compare it with a run's count first"
    lines = [
        f"# Written by `gpucert init`{', from simulated GPUs' if cluster.simulated else ''}. Every key is optional.",
        "",
        "# Whatever is expected here and missing from the cluster fails the run.",
        "expect:",
        f"  gpu_nodes: {len(nodes)} # or a range such as 2-8, where an autoscaler is at work",
        f"  {gpus}",
        f"  {driver}",
        f"  features: [{', '.join(sorted(cluster.features))}]",
        "  min_coverage: 1.0 # a busy cluster may accept less; the report still names what was left out",
        "  # max_age: 3d # accept a busy GPU that passed this recently, on the same driver",
    ]
    return "\n".join(lines) + "\n\n"
