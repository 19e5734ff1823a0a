"""What the NVIDIA device plugin's pod and config say, for nodes whose labels do not tell how GPUs are shared."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import yaml

from gpucert.inventory.node import GPU, GpuNode, Resource, Sharing
from gpucert.kube.objects import CONFIG_MAPS, Obj, dig, labels_of, name_of

CONFIG_LABEL = "nvidia.com/device-plugin.config"


@dataclass(frozen=True)
class PluginPod:
    runtime_class: str | None
    config_maps: tuple[str, ...]
    """The API paths of the ConfigMaps that it mounts."""
    config_keys: tuple[str, ...]
    """The keys that it would read where the node names none, in order."""


def plugin_pod(pod: Obj) -> PluginPod | None:
    spec = pod["spec"]
    names = " ".join([name_of(pod), *labels_of(pod).values(), *(each["image"] for each in spec["containers"])])
    if not ("device-plugin" in names and ("nvidia" in names or "hami" in names)):
        return None
    if any(other in name_of(pod) for other in ("feature-discovery", "mps-control", "sandbox", "validator")):
        return None
    containers = spec.get("initContainers", []) + spec["containers"]
    env = {each["name"]: each.get("value", "") for container in containers for each in container.get("env", [])}
    words = [word for each in containers for word in each.get("command", []) + each.get("args", [])]
    files = [env.get("CONFIG_FILE", ""), *(word for word in words if word.endswith((".yaml", ".yml", ".json")))]
    return PluginPod(
        runtime_class=spec.get("runtimeClassName"),
        config_maps=tuple(
            CONFIG_MAPS.path(pod["metadata"]["namespace"], name)
            for volume in spec.get("volumes", [])
            if (name := dig(volume, "configMap", "name"))
        ),
        config_keys=(env.get("DEFAULT_CONFIG", ""), "default", *(PurePosixPath(each).name for each in files)),
    )


def labels_explain(node: GpuNode, resource: Resource) -> bool:
    """Whether cards times replicas, as labelled, make up the capacity."""
    if resource.sharing.strategy == "hami" or resource.capacity <= 1:
        return True
    count = node.labels.get(f"{resource.name.removesuffix('.shared')}.count", "")
    if not count.isdigit():
        return resource.sharing.replicas > 1
    return int(count) * resource.sharing.replicas == resource.capacity


def with_configured_sharing(node: GpuNode, plugin: PluginPod, read: Callable[[str], Obj | None]) -> GpuNode:
    if all(labels_explain(node, each) for each in node.advertised):
        return node
    for path in plugin.config_maps:
        data = dig(read(path), "data", default={})
        keys = [node.labels.get(CONFIG_LABEL, ""), *plugin.config_keys, *(data if len(data) == 1 else ())]
        if (configured := _sharing(next((data[key] for key in keys if key in data), ""))) is not None:
            resources = [
                each
                if labels_explain(node, each)
                else replace(each, sharing=configured.get(each.name.removesuffix(".shared"), Sharing()))
                for each in node.resources
            ]
            return replace(node, resources=tuple(resources))
    return node


def _sharing(text: str) -> dict[str, Sharing] | None:
    """The shared resources of a plugin config, or None for a file of another kind."""
    try:
        config = yaml.safe_load(text)
    except yaml.YAMLError:
        return None
    if dig(config, "version") != "v1" and not dig(config, "sharing"):
        return None
    found = {}
    for key, strategy in (("timeSlicing", "time-slicing"), ("mps", "mps")):
        for each in dig(config, "sharing", key, "resources", default=[]):
            name, replicas = str(dig(each, "name", default=GPU)), dig(each, "replicas")
            if isinstance(replicas, int) and replicas > 1:
                found[name if "/" in name else f"nvidia.com/{name}"] = Sharing(strategy, replicas)
    return found
