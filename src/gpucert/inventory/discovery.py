"""Reading a cluster's GPU nodes, their tenants and the stack that drives them."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from gpucert.common.errors import BadUsage, suggest
from gpucert.common.text import some
from gpucert.config.platform import ResourceNames
from gpucert.inventory import dra, stack
from gpucert.inventory.device_plugin import with_configured_sharing
from gpucert.inventory.node import GpuNode, parse_node, without_hami
from gpucert.inventory.occupancy import LIVE, Occupancy
from gpucert.inventory.operands import DaemonSet, parse_daemon_set
from gpucert.inventory.signs import USUAL_NAMES, has_gpus, serves_vms
from gpucert.inventory.stack import Policy
from gpucert.kube import labels
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import (
    DAEMON_SETS,
    NAMESPACES,
    NODES,
    PODS,
    RUNTIME_CLASSES,
    Kind,
    Obj,
    dig,
    labels_of,
    name_of,
)
from gpucert.parsers import slices

_FEATURES = {"validator": "operator", "exporter": "dcgm", slices.INTEL: "dra-intel", slices.NVIDIA: "dra-nvidia"}
OLDEST_KUBERNETES = (1, 29)
_INTEL_LABEL = "intel.feature.node.kubernetes.io/gpu"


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
    policies: tuple[Policy, ...]
    runtime_classes: frozenset[str]
    dra_version: str | None
    openshift: bool
    simulated: bool
    image_sizes: Mapping[str, int]
    denied: Mapping[str, str]
    """The server's words for each resource that may not be listed."""
    notes: tuple[str, ...] = ()
    """What every report must say about it."""
    unselected: tuple[str, ...] = ()
    """The other GPU nodes."""
    uid: str | None = None
    """That of the namespace `kube-system`, by which clusters are told apart."""

    @property
    def pods_denied(self) -> str | None:
        """Then nobody knows which GPUs are free."""
        return self.denied.get("pods") or self.denied.get("resourceclaims")


def discover(api: Api, selection: Selection, known: ResourceNames = USUAL_NAMES) -> Cluster:
    return _Discovery(api, selection, known).cluster()


class _Discovery:
    def __init__(self, api: Api, selection: Selection, known: ResourceNames) -> None:
        self._api, self._selection, self._known = api, selection, known
        self._set_aside: dict[str, list[str]] = defaultdict(list)
        """The nodes with GPUs that no run tests, by the reason."""
        self._denied: dict[str, str] = {}
        self._image_sizes: dict[str, int] = {}
        self._simulated = False

    def cluster(self) -> Cluster:
        groups = self._api.get("/apis")["groups"]
        served = {version["groupVersion"] for group in groups for version in group["versions"]}
        version = dra.served_version(groups)
        devices = slices.parse(self._list(Kind(version, "resourceslices"))) if version else []
        own = slices.claimable(devices)
        claims = dra.tenants(self._list(Kind(version, "resourceclaims")), own) if version and own else {}
        rules = self._taint_rules(served) if own else []
        policies = stack.parse_policies(
            each for kind in stack.POLICY_KINDS if kind.api_version in served for each in self._list(kind)
        )
        classes = frozenset(map(name_of, self._list(RUNTIME_CLASSES)))
        daemon_sets = [each for each in map(parse_daemon_set, self._list(DAEMON_SETS)) if each]
        nodes = dict(sorted(self._nodes(devices, daemon_sets)))

        occupants = {name: Occupancy(resources=[each.name for each in node.resources]) for name, node in nodes.items()}
        for only in [f",spec.nodeName={name}" for name in self._selection.names] or [""]:
            for pod in self._list(PODS, LIVE + only):
                if (on := pod["spec"].get("nodeName")) in nodes:
                    occupants[on].add(pod)
        read = functools.cache(self._api.find)
        for name, node in nodes.items():
            occupants[name].tenants += claims.get(name, [])
            node = replace(node, tainted=dra.taint_rules(rules, node.devices), seen_at=self._api.now())
            node = replace(occupants[name].applied_to(node), operands=tuple(occupants[name].operands))
            nodes[name] = self._with_plugin(replace(node, plugin=occupants[name].plugin), classes, read)

        release = self._api.get("/version")["gitVersion"]
        return Cluster(
            server=self._api.server,
            version=release,
            nodes=stack.with_what_they_said(self._api, nodes),
            features=frozenset(["operator"] * bool(policies) + [f for each in nodes.values() for f in _features(each)]),
            policies=policies,
            runtime_classes=classes,
            dra_version=version,
            openshift=any(each["name"] == "security.openshift.io" for each in groups),
            simulated=self._simulated,
            image_sizes=self._image_sizes,
            denied=self._denied,
            unselected=self._unselected(nodes, {each.node for each in own}) if self._selection else (),
            uid=self._uid(),
            notes=(*_too_old(release), *(f"{why}, on {some(names)}." for why, names in self._set_aside.items())),
        )

    def _with_plugin(self, node: GpuNode, classes: frozenset[str], read: Callable[[str], Obj | None]) -> GpuNode:
        plugin = node.plugin
        if node.hami_register and not (node.runs("hami") or (plugin and plugin.hami) or "pods" in self._denied):
            node = without_hami(node)
        if plugin and (plugin.ready or not node.advertised):  # else something other than this pod serves the GPUs
            # k3s ships the class `nvidia` whether it works or not. What the plugin itself runs under does work.
            elsewhere = "the device plugin's config is in no ConfigMap" if plugin.config_elsewhere else None
            node = replace(node, runtime_class=plugin.runtime_class, sharing_unknown=elsewhere)
            try:
                return with_configured_sharing(node, plugin, read)
            except ApiError as error:
                if not error.denied:
                    raise
                return replace(node, sharing_unknown=f"the device plugin's config is closed: {error}")
        guessed = "nvidia" if "nvidia" in classes and not node.devices else None
        return replace(node, runtime_class=guessed, sharing_unknown="the device plugin is no pod that gpucert knows")

    def _unselected(self, selected: Container[str], publishing: Container[str | None]) -> tuple[str, ...]:
        others = (each for each in self._list(NODES) if name_of(each) not in selected)
        return tuple(name_of(each) for each in others if name_of(each) in publishing or has_gpus(each, self._known))

    def _uid(self) -> str | None:
        try:
            return str(self._api.get(NAMESPACES.path(name="kube-system"))["metadata"]["uid"])
        except ApiError as error:
            if error.transient:
                raise
            return None

    def _taint_rules(self, served: set[str]) -> list[Obj]:
        """They move through the versions of the API on their own, and most clusters do not serve them."""
        for version in sorted(each for each in served if each.startswith("resource.k8s.io/")):
            if any(each["name"] == "devicetaintrules" for each in self._api.get(f"/apis/{version}")["resources"]):
                return list(self._list(Kind(version, "devicetaintrules")))
        return []

    def _nodes(self, devices: list[slices.Device], daemon_sets: list[DaemonSet]) -> Iterator[tuple[str, GpuNode]]:
        selection, names = self._selection, []
        published = defaultdict(list)
        for each in devices:
            published[each.node].append(each)
        intel_driver = any(each.role == "dra-intel" for each in daemon_sets)
        for obj in self._node_objects():
            names.append(name := name_of(obj))
            tags = labels_of(obj)
            self._simulated |= labels.SIMULATED in tags
            if selection.names and name not in selection.names:
                continue
            node = dra.with_devices(parse_node(obj, self._known), published[name], self._known)
            intel = intel_driver and tags.get(_INTEL_LABEL) == "true" and slices.INTEL not in node.ignored
            by_claims = any(each.driver == slices.NVIDIA for each in node.devices)
            nvidia = by_claims or (has_gpus(obj, self._known) and slices.NVIDIA not in node.ignored)
            for resource in node.ignored:
                self._set_aside[f"`resources.ignore` leaves out {resource}"].append(name)
            if not nvidia and serves_vms(obj):
                self._set_aside["GPUs that go to virtual machines are not tested"].append(name)
                node = replace(node, others=())
            other_vendor = intel or node.intel or replace(node, nvidia=False).foreign
            # A node that the user names is meant to have GPUs, even while nothing on it says so.
            if nvidia or other_vendor or (selection.names and not (node.ignored or serves_vms(obj))):
                node = replace(node, nvidia=nvidia or not other_vendor, intel_expected=intel)
                lacks = [(each, each.lacks(tags)) for each in daemon_sets if each.tolerates(node.taints)]
                node = replace(
                    node,
                    daemon_sets=tuple(each for each, lacking in lacks if not lacking),
                    shunned_by=tuple((each.role, f"{each.name} wants {', '.join(why)}") for each, why in lacks if why),
                )
                yield name, node
                for image in dig(obj, "status", "images", default=[]):
                    self._image_sizes.update(dict.fromkeys(image.get("names") or [], image.get("sizeBytes", 0)))
        for name in set(selection.names) - set(names):
            within = f" with the labels '{selection.selector}'" if selection.selector else ""
            raise BadUsage(f"the cluster has no node '{name}'{within}; {suggest(name, names[:2000])[:300]}")

    def _node_objects(self) -> Iterator[Obj]:
        try:
            yield from self._api.items(NODES.path(), labelSelector=self._selection.selector)
        except ApiError as error:
            if error.status == 400:
                raise BadUsage(f"--nodes '{self._selection.selector}': {error}") from None
            raise

    def _list(self, kind: Kind, fields: str | None = None) -> Iterable[Obj]:
        try:
            yield from self._api.items(kind.path(), fieldSelector=fields)
        except ApiError as error:
            if error.denied:
                self._denied[kind.resource] = str(error)
            elif error.status != 404:
                raise


def _too_old(release: str) -> list[str]:
    if tuple(map(int, re.findall(r"\d+", release)[:2])) >= OLDEST_KUBERNETES:
        return []
    oldest = ".".join(map(str, OLDEST_KUBERNETES))
    return [f"Kubernetes {release} is older than {oldest}, the oldest that gpucert supports: a check may be wrong."]


def _features(node: GpuNode) -> list[str]:
    parts: list[str] = [*(each.role for each in node.operands), *(each.driver for each in node.devices)]
    shared = [each.sharing.strategy for each in node.advertised if each.shared]
    return [_FEATURES[each] for each in parts if each in _FEATURES] + shared + ["mig"] * node.has_mig
