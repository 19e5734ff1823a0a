"""Looking down a node's stack of operands for the one that the others are waiting on."""

from collections.abc import Iterable, Iterator
from typing import get_args

from gpucert.common.text import excerpt, some
from gpucert.diagnosis import findings, rules
from gpucert.inventory.node import GpuNode
from gpucert.inventory.operands import DaemonSet, Operand, Role
from gpucert.model.outcomes import LAYERS, ClusterFault, Finding, Untested
from gpucert.parsers import plugin_log

_LOG = f"{findings.ON_NODE}; then kubectl logs --all-containers on the pod that the evidence names"

NO_METRICS = Finding("monitoring", "The node's GPU metrics are not exported", _LOG)
EXPORTER_CRASHES = Finding("monitoring", "The node's exporter or its host engine crashes", _LOG, isolated=True)
NO_DRIVER = Finding("driver", "The driver does not come up", _LOG)
NO_TOOLKIT = Finding("runtime", "The container toolkit does not come up", _LOG)
NO_PLUGIN = Finding("device-plugin", "The pod that hands out the node's GPUs is not Ready", _LOG)
STALLED = Finding(
    "operator",
    "Operands wait for a validation that never comes",
    "On {node}: ls /run/nvidia/validations; deleting the validator's pod has it write them again",
)
UNFINISHED = Finding(
    "operator",
    "The operator left a change to the node unfinished",
    "kubectl get node {node} --show-labels; then read the log of the gpu-operator pod",
)
NOT_CREATED = Finding(
    "operator", "A DaemonSet has no pod on a node that should have one", "kubectl get ds -A; describe it"
)

# What it means when a part fails with words that no rule knows. Bottom up: each waits for those before it.
CHAIN: dict[str, Finding] = {
    "driver": NO_DRIVER,
    "driver-validation": NO_DRIVER,
    "toolkit": NO_TOOLKIT,
    "toolkit-validation": NO_TOOLKIT,
    "cuda-validator": Finding("unknown", "The operator's CUDA validation fails", _LOG),
    "cuda-validation": Finding("unknown", "The operator's CUDA validation fails", _LOG),
    "mig-manager": Finding("operator", "The MIG manager is not Ready", _LOG),
    "mps": NO_PLUGIN,
    "device-plugin": NO_PLUGIN,
    "hami": NO_PLUGIN,
    "dra-nvidia": NO_PLUGIN,
    "dra-intel": NO_PLUGIN,
    "plugin-validation": findings.NOT_ADVERTISED,
    "validator": Finding("operator", "The operator's validator is not Ready", _LOG),
    "gfd": Finding("labels", "GPU feature discovery is not Ready, so the node's labels go stale", _LOG),
    "dcgm": NO_METRICS,
    "exporter": NO_METRICS,
}
PLUGINS: tuple[Role, ...] = ("device-plugin", "hami", "dra-nvidia")
MONITORS: tuple[Role, ...] = ("dcgm", "exporter")
DRIVER_SECONDS = 21 * 60
"""What the operator's startup probe gives a driver."""
CHAIN_SECONDS = 5 * 60
"""For the operands that wait for it, once the driver is up."""


def unready(node: GpuNode) -> list[str]:
    """Each operand that is not Ready, or is not there at all."""
    ailing = [each for each in _ailing(node) if each.daemon_set or each.failing]
    return [*map(str, ailing), *(f"{each.namespace}/{each.name} has no pod here" for each in _absent(node))]


def needless(node: GpuNode) -> list[Operand]:
    """Device plugins that crash before they register, while something else offers every GPU."""
    if not node.advertised or any(each.allocatable < each.capacity for each in node.advertised):
        return []
    crashing = (each for each in node.operands if each.role == "device-plugin" and each.failing and not each.ready)
    return [each for each in crashing if "Registered device plugin" not in each.said]


def _ailing(node: GpuNode) -> list[Operand]:
    unready = [each for each in node.operands if not each.ready]
    return [each for each in unready if each not in needless(node)]


def starting(node: GpuNode) -> str | None:
    """Why the stack may yet come up by itself: its driver is new, and nothing has crashed or said what is wrong."""
    ailing = sorted(_ailing(node), key=_place)
    if not (node.ready and ailing) or any(each.failing for each in ailing):
        return None
    # Until the driver is up, the toolkit has added no handler, and the others complain of that.
    if any(_known(each) for each in ailing if each.role == "driver" or ailing[0].role != "driver"):
        return None
    for each in node.operands:
        installs = each.role == "driver" or "driver-installer" in (each.step or "")
        if installs and not each.ready and node.seen_at - each.started < DRIVER_SECONDS:
            return str(each)
        if installs and each.ready_since > each.started and node.seen_at - each.ready_since < CHAIN_SECONDS:
            return str(ailing[0])
    return None


def _known(operand: Operand) -> Finding | None:
    return rules.match(f"{operand.state}\n{operand.said}", operand.role)


def _absent(node: GpuNode) -> list[DaemonSet]:
    present = {(each.namespace, each.daemon_set) for each in node.operands}
    return [each for each in node.daemon_sets if (each.namespace, each.name) not in present]


def unfinished(node: GpuNode) -> list[str]:
    """The labels by which the operator says that it has stopped half way."""
    return [
        f"{key}={value}"
        for key, value in node.labels.items()
        if (key.startswith("nvidia.com/gpu.deploy.") and value.startswith("paused-for-"))
        or (key == "nvidia.com/gpu-driver-upgrade-state" and value == "upgrade-failed")
        or (key == "nvidia.com/mig.config.state" and value != "success")
    ]


def root_cause(node: GpuNode, *, leaving_out: Iterable[Role] = ()) -> ClusterFault | None:
    """The lowest thing that is wrong with the node's stack, if anything is."""
    return next(_suspects(node, set(leaving_out)), None)


def below_pods(node: GpuNode) -> ClusterFault | None:
    """The root cause, if it is one that GPU pods would suffer from."""
    return root_cause(node, leaving_out=[*MONITORS, "gfd", "dra-intel"])


def of_monitors(node: GpuNode) -> ClusterFault | None:
    """What is wrong with the exporter or its host engine, whatever else is."""
    return root_cause(node, leaving_out=set(get_args(Role)) - set(MONITORS))


def deepened(fault: ClusterFault, node: GpuNode) -> ClusterFault:
    """A probe's fault, put down to the node's ailing stack unless the probe's own evidence points lower."""
    below = below_pods(node)
    if not below or not below.finding or not fault.finding:
        return fault
    if fault.finding.isolated or fault.finding.layer in ("monitoring", "hardware", "image"):
        return fault
    vague = fault.finding in (findings.NOT_STARTED, findings.NOT_SCHEDULED, findings.NOT_ADVERTISED)
    known = below.finding.layer != "unknown"
    if known and (vague or LAYERS.index(below.finding.layer) <= LAYERS.index(fault.finding.layer)):
        return ClusterFault(f"{fault}; below it, {below}", below.finding)
    return fault


def why_nothing_is_offered(node: GpuNode) -> ClusterFault:
    if not node.nvidia:
        return why_no_intel_gpu_is_offered(node)
    if fault := withdrawn_by_plugin(node) or below_pods(node):
        return fault
    if node.plugin and (finding := rules.match(node.plugin.said, "device-plugin")):
        return ClusterFault(excerpt(f"the plugin says: {rules.decisive(node.plugin.said, 'device-plugin')}"), finding)
    counts = ", ".join(f"{each.name} is {each.allocatable} of {each.capacity}" for each in node.resources)
    has_plugin = node.runs(*PLUGINS) or node.plugin
    if not has_plugin and (shunning := [why for role, why in node.shunned_by if role in PLUGINS]):
        return ClusterFault(f"no device plugin is sent to the node: {some(shunning)}", findings.LOST_LABELS)
    evidence = counts or "it has no GPU resource"
    if node.plugin and node.plugin.said:
        evidence += f"; the plugin says: {excerpt(rules.decisive(node.plugin.said, 'device-plugin'))}"
    return sick_devices(node) or ClusterFault(evidence, findings.NOT_ADVERTISED)


def withdrawn_by_plugin(node: GpuNode) -> ClusterFault | None:
    """What the device plugin's log gives as its reasons for marking GPUs unhealthy."""
    if not (found := plugin_log.withdrawals(node.plugin.said if node.plugin else "")):
        return None
    evidence = some((f"XID {each.xid} on {each.uuid or 'every GPU'}" if each.xid else each.line for each in found), 4)
    finding = rules.match(evidence, "device-plugin") or findings.UNHEALTHY
    gpus = tuple(dict.fromkeys(each.uuid for each in found if each.uuid))
    return ClusterFault(excerpt(f"the device plugin's log says: {evidence}"), finding, gpus=gpus)


def unknown_offer(node: GpuNode) -> Untested | None:
    """A node that offers its GPUs under another name is not broken, unless its stack says so."""
    if not node.unknown or (not node.advertised and below_pods(node)):
        return None
    offered = some(f"{each.name} ({each.allocatable})" for each in node.unknown)
    return Untested(f"the node offers {offered}, unknown to gpucert; add it to `resources.gpus` or `resources.ignore`")


def why_no_intel_gpu_is_offered(node: GpuNode) -> ClusterFault:
    if driver := next((each for each in node.operands if each.role == "dra-intel" and not each.ready), None):
        return _fault(driver, _known(driver) or NO_PLUGIN)
    return sick_devices(node) or ClusterFault("no ResourceSlice has an Intel GPU", findings.NOT_ADVERTISED)


def sick_devices(node: GpuNode) -> ClusterFault | None:
    sick = [f"{each.name} is {some(each.ailments)}" for each in node.devices if each.ailments]
    return ClusterFault(some(sick), findings.UNHEALTHY) if sick else None


def _suspects(node: GpuNode, left_out: set[Role]) -> Iterator[ClusterFault]:
    ailing = sorted((each for each in _ailing(node) if each.role not in left_out), key=_place)
    monitors = [each for each in ailing if each.role in MONITORS]
    for group in ([each for each in ailing if each not in monitors], monitors):
        decided = [(finding, each) for each in group if (finding := _known(each))]
        if base := [each for each in group if _waits_for_the_driver(each)]:
            # The toolkit sets up the runtime only after the driver, so the others complain of the runtime.
            decided = [(f, each) for f, each in decided if each in base or f.layer in ("hardware", "driver")]
        for finding, each in sorted(decided, key=lambda pair: LAYERS.index(pair[0].layer)):
            yield _fault(each, NO_METRICS if group is monitors and finding.layer != "image" else finding)
        # The validator and the driver wait for nothing but what they are themselves about.
        own = [e for e in group if e.failing or e.role == "validator" or e in base or (e.daemon_set and not e.step)]
        for each in own:
            yield _fault(each, EXPORTER_CRASHES if group is monitors and each.failing else CHAIN[_part(each)])
        if group is not monitors and (labels := unfinished(node)):
            yield ClusterFault(some(labels), UNFINISHED)
        for each in (each for each in group if each.daemon_set):
            yield _fault(each, STALLED if (each.step or "").endswith("-validation") else CHAIN[_part(each)])
    for wanted in (each for each in _absent(node) if each.role not in left_out):
        finding = NO_METRICS if wanted.role in MONITORS else NOT_CREATED
        yield ClusterFault(f"{wanted.namespace}/{wanted.name} has no pod on the node", finding)


def _waits_for_the_driver(operand: Operand) -> bool:
    return operand.role == "driver" or (operand.role, operand.step) == ("toolkit", "driver-validation")


def _part(operand: Operand) -> str:
    """The validator and the toolkit stand for the step that they have got to."""
    stepwise = operand.role in ("validator", "toolkit")
    return operand.step if stepwise and operand.step and operand.step in CHAIN else operand.role


def _place(operand: Operand) -> int:
    return list(CHAIN).index(_part(operand))


def _fault(operand: Operand, finding: Finding) -> ClusterFault:
    said = f"; it says: {rules.decisive(operand.said, operand.role)}" if operand.said else ""
    return ClusterFault(excerpt(f"{operand}{said}", 600), finding)
