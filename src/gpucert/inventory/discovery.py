"""Reading a cluster's GPU nodes and their tenants."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from gpucert import labels
from gpucert.errors import BadUsage, suggest
from gpucert.inventory.device_plugin import PluginPod, plugin_pod, with_configured_sharing
from gpucert.inventory.node import GpuNode, Tenant, has_gpus, is_gpu, parse_node
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import NODES, PODS, RUNTIME_CLASSES, Kind, Obj, dig, full_name, labels_of, name_of, requested

_LIVE = "status.phase!=Succeeded,status.phase!=Failed"
_FEATURE_PODS = {"operator": ("nvidia-operator-validator", "gpu-operator"), "dcgm": ("dcgm-exporter",)}
_FEATURE_DRIVERS = {"gpu.intel.com": "dra-intel", "gpu.nvidia.com": "dra-nvidia"}


@dataclass(frozen=True)
class Selection:
    names: tuple[str, ...] = ()
    selector: str | None = None

    def __bool__(self) -> bool:
        return bool(self.names or self.selector)


@dataclass(frozen=True)
class Cluster:
    server: str
    version: str
    nodes: Mapping[str, GpuNode]
    """The selected GPU nodes, in order of name."""
    features: frozenset[str]
    openshift: bool
    simulated: bool
    image_sizes: Mapping[str, int]
    pods_denied: str | None
    """The server's words, if pods may not be listed: then nobody knows which GPUs are free."""


@dataclass
class Occupancy:
    """What the pods of one node amount to. The pods themselves are not kept: there may be tens of thousands."""

    tenants: list[Tenant] = field(default_factory=list)
    lowest_priority: int | None = None
    plugin: PluginPod | None = None

    def add(self, pod: Obj) -> None:
        priority = pod["spec"].get("priority", 0)
        self.lowest_priority = priority if self.lowest_priority is None else min(priority, self.lowest_priority)
        self.plugin = self.plugin or plugin_pod(pod)
        containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
        names = {key for each in containers for key in dig(each, "resources", "limits", default={}) if is_gpu(key)}
        if slots := {name: amount for name in names if (amount := requested(pod, name))}:
            self.tenants.append(Tenant(full_name(pod), slots))

    def applied_to(self, node: GpuNode) -> GpuNode:
        return replace(node, tenants=tuple(self.tenants), lowest_priority=self.lowest_priority)


def occupancy(api: Api, node: str, run_id: str) -> Occupancy:
    """Who is on a node now, apart from this run."""
    result = Occupancy()
    for pod in api.items(PODS.path(), fieldSelector=f"{_LIVE},spec.nodeName={node}"):
        if labels_of(pod).get(labels.RUN) != run_id:
            result.add(pod)
    return result


def discover(api: Api, selection: Selection) -> Cluster:
    groups = {each["name"]: each["preferredVersion"]["groupVersion"] for each in api.get("/apis")["groups"]}
    dra = _dra_devices(api, groups.get("resource.k8s.io"))
    nodes: dict[str, GpuNode] = {}
    names, image_sizes, simulated = [], {}, False
    for obj in _nodes(api, selection):
        names.append(name := name_of(obj))
        simulated |= labels.SIMULATED in labels_of(obj)
        wanted = name in selection.names or not selection.names
        # A node that the user names is meant to have GPUs, even while nothing on it says so.
        if wanted and (has_gpus(obj) or "gpu.nvidia.com" in dra[name] or name in selection.names):
            nodes[name] = replace(parse_node(obj), dra_devices=dict(dra[name]))
            for image in dig(obj, "status", "images", default=[]):
                image_sizes.update(dict.fromkeys(image.get("names") or [], image.get("sizeBytes", 0)))
    for name in selection.names:
        if name not in names:
            within = f" with the labels '{selection.selector}'" if selection.selector else ""
            raise BadUsage(f"the cluster has no node '{name}'{within}; {suggest(name, names[:2000])[:300]}")

    features = {_FEATURE_DRIVERS[driver] for devices in dra.values() for driver in devices}
    occupants: dict[str, Occupancy] = defaultdict(Occupancy)
    pods_denied = None
    try:
        for pod in _pods(api, selection):
            features.update(_features_of(pod))
            if (on := pod["spec"].get("nodeName")) in nodes:
                occupants[on].add(pod)
    except ApiError as error:
        if not error.denied:
            raise
        pods_denied = str(error)

    read = functools.cache(api.find)
    has_class = any(name_of(each) == "nvidia" for each in _if_allowed(api, RUNTIME_CLASSES))
    for name, node in nodes.items():
        node = occupants[name].applied_to(node)
        if plugin := occupants[name].plugin:
            # k3s ships the class `nvidia` whether it works or not. What the plugin itself runs under does work.
            node = replace(node, runtime_class=plugin.runtime_class)
            try:
                node = with_configured_sharing(node, plugin, read)
            except ApiError as error:
                if not error.denied:
                    raise
                node = replace(node, sharing_unknown=str(error))
        elif has_class:
            node = replace(node, runtime_class="nvidia")
        nodes[name] = node
        features.update(each.sharing.strategy for each in node.advertised if each.shared)
        features.update(["mig"] if node.has_mig else [])

    return Cluster(
        server=api.server,
        version=api.get("/version")["gitVersion"],
        nodes=dict(sorted(nodes.items())),
        features=frozenset(features),
        openshift="security.openshift.io" in groups,
        simulated=simulated,
        image_sizes=image_sizes,
        pods_denied=pods_denied,
    )


def _nodes(api: Api, selection: Selection) -> Iterator[Obj]:
    try:
        yield from api.items(NODES.path(), labelSelector=selection.selector)
    except ApiError as error:
        if error.status == 400:
            raise BadUsage(f"--nodes '{selection.selector}': {error}") from None
        raise


def _pods(api: Api, selection: Selection) -> Iterator[Obj]:
    for only in [f",spec.nodeName={name}" for name in selection.names] or [""]:
        yield from api.items(PODS.path(), fieldSelector=_LIVE + only)


def _features_of(pod: Obj) -> list[str]:
    tags = labels_of(pod)
    app = f"{tags.get('app', '')} {tags.get('app.kubernetes.io/name', '')}"
    return [feature for feature, names in _FEATURE_PODS.items() if any(name in app for name in names)]


def _dra_devices(api: Api, version: str | None) -> dict[str, Counter[str]]:
    """How many devices each GPU driver publishes on each node."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for each in _if_allowed(api, Kind(version, "resourceslices", namespaced=False)) if version else ():
        spec = each.get("spec", {})
        if spec.get("driver") in _FEATURE_DRIVERS and spec.get("devices"):
            found[spec.get("nodeName", "")][spec["driver"]] += len(spec["devices"])
    return found


def _if_allowed(api: Api, kind: Kind) -> Iterable[Obj]:
    try:
        return list(api.items(kind.path()))
    except ApiError as error:
        if error.denied or error.status == 404:
            return []
        raise
