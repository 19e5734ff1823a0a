"""Import paths and names of earlier releases, which keep working. New code imports from `gpucert.api`."""

import importlib
import operator
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

MOVED = {
    "config.jobs": "config.verdict",
    "diagnosis.findings": "vendors.nvidia.messages",
    "diagnosis.messages": "vendors.nvidia.messages",
    "diagnosis.rules": "vendors.nvidia.messages",
    "diagnosis.stack": "vendors.nvidia.stack vendors.intel",
    "errors": "common.errors",
    "files": "common.files",
    "inventory.device_plugin": "vendors.nvidia.device_plugin",
    "inventory.discovery": "vendors.nvidia.labels vendors.nvidia.device_plugin",
    "inventory.names": "vendors.nvidia.names",
    "inventory.node": "vendors.nvidia.names vendors.nvidia.labels vendors.nvidia.device_plugin inventory.names",
    "inventory.signs": "vendors.nvidia.labels inventory.names",
    "inventory.stack": "vendors.nvidia.operator vendors.nvidia.device_plugin",
    "jobs": "",
    "jobs.history": "records.history",
    "jobs.max_age": "records.max_age",
    "jobs.rerun": "records.rerun",
    "jobs.runs": "records.runs",
    "jobs.upgrade": "records.upgrade",
    "jobs.waivers": "records.waivers",
    "kube.client": "kube.renewal",
    "kube.labels": "vendors.nvidia.labels",
    "labels": "kube.labels vendors.nvidia.labels",
    "options": "common.options",
    "outcomes": "model.outcomes",
    "parsers.slices": "inventory.dra",
    "picture": "common.picture",
    "plugin.census": "plugin.coverage inventory.shortcuts",
    "plugin.job": "plugin.inputs",
    "plugin.judge": "plugin.check_runner plugin.record probes.exhibits",
    "plugin.retest": "probes.fleet",
    "plugin.tally": "plugin.result_collector",
    "probes.bench": "probes.context probes.node_watch",
    "probes.board": "probes.cache",
    "probes.shard": "probes.runner",
    "probes.manifest": "vendors.nvidia.pods",
    "probes.trail": "probes.evidence",
    "report.summary": "report.node_map",
    "results": "model.results",
    "run.plan": "run.site",
    "run.presence": "run.lease",
    "run.stop": "run.channel",
    "sandbox.ailments": "sandbox.stack.failures",
    "sandbox.api": "sandbox.node.client",
    "sandbox.binaries": "sandbox.control_plane.binaries",
    "sandbox.container": "sandbox.node.container",
    "sandbox.control_plane": "sandbox.control_plane.processes",
    "sandbox.devices": "sandbox.node.devices",
    "sandbox.dra": "sandbox.stack.dra",
    "sandbox.exporter": "sandbox.stack.exporter",
    "sandbox.fleet": "sandbox.node.fleet",
    "sandbox.gpu_operator": "sandbox.stack.gpu_operator",
    "sandbox.hami": "sandbox.stack.hami",
    "sandbox.images": "sandbox.node.images",
    "sandbox.injection": "sandbox.stack.injection",
    "sandbox.kubelet_server": "sandbox.node.kubelet_server",
    "sandbox.model": "sandbox.model.machine",
    "sandbox.node": "sandbox.node.emulated",
    "sandbox.node_object": "sandbox.node.node_object",
    "sandbox.operand": "sandbox.stack.operand",
    "sandbox.platform_model": "sandbox.model.platform",
    "sandbox.plugin_folder": "sandbox.node.plugin_folder",
    "sandbox.pod": "sandbox.node.pod",
    "sandbox.residents": "sandbox.control_plane.initial_objects",
    "sandbox.scenario": "sandbox.model.scenario",
    "sandbox.stacks": "sandbox.stack.daemon_sets",
    "sandbox.tools": "sandbox.node.tools",
    "sandbox.webhooks": "sandbox.control_plane.webhooks",
    "sandbox.worker": "sandbox.node.worker",
    "sandbox.workload_model": "sandbox.model.workloads",
    "target": "plugin.target kube.connection",
    "templates": "kube.templates",
    "text": "common.text",
    "yamlfile": "common.yamlfile",
}
"""For each module of an earlier release, those that now hold its names."""

RENAMED = {
    "Bench": "ProbeContext",
    "Board": "ClusterCache",
    "Job": "RunInputs",
    "JobExpectations": "VerdictExpectations",
    "JobSettings": "VerdictSettings",
    "Judge": "CheckRunner",
    "LOGS": "MOST_OUTPUTS",
    "LOG_TAIL": "MOST_CHARACTERS",
    "NODES_AT_ONCE": "AT_ONCE",
    "Presence": "RunLease",
    "Retest": "FleetRunner",
    "Tally": "ResultCollector",
    "Trail": "Evidence",
    "ailment": "where_stuck",
}


def former_names(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that has lost names to others."""

    def find(name: str) -> Any:
        # `from package import module` asks here first, and must import nothing else.
        own = name.startswith("__") or (hasattr(sys.modules[module], "__path__") and find_spec(f"{module}.{name}"))
        for successor in () if own else MOVED[module.removeprefix("gpucert.")].split():
            names = vars(importlib.import_module(f"gpucert.{successor}"))
            for each in (name, RENAMED.get(name, name)):
                if each in names:
                    return names[each]
        raise AttributeError(f"module '{module}' has no attribute '{name}'")

    return find


def moved_to(path: str) -> Any:
    """A class's former attribute, which is now at this dotted path from the instance."""
    return property(operator.attrgetter(path))


class _FormerModules(MetaPathFinder, Loader):
    """Asked last, and so only for a module that has no file."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (name.startswith("gpucert.") and name.removeprefix("gpucert.") in MOVED):
            return None
        return ModuleSpec(name, self, is_package=any(f"gpucert.{each}".startswith(f"{name}.") for each in MOVED))

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = former_names(module.__name__)


def install() -> None:
    sys.meta_path.append(_FormerModules())
