"""What a run would do."""

from collections.abc import Mapping

from gpucert.common.text import count, some
from gpucert.config import Limits
from gpucert.probes.budget import Demand
from gpucert.probes.foresight import foresee
from gpucert.probes.probe import Probe
from gpucert.report.terminal import Screen
from gpucert.report.verdict import CODES, SIMULATED
from gpucert.run import permissions
from gpucert.run.plan import Plan

NODE_LINES = 50


def show(screen: Screen, plan: Plan, work: Mapping[str, list[Probe]], checks: int) -> int:
    """Print the plan, and return 0 if it could run, or else the exit code that such a run would have."""
    cluster, config, space = plan.cluster, plan.config, plan.workspace
    screen.line((f"Dry run of {count(checks, 'check')}: nothing is created.", "bold"))
    if cluster.simulated:
        screen.line((SIMULATED, "yellow"))
    for note in cluster.notes:
        screen.line((note, "yellow"))
    screen.line(f"Namespace: {space.namespace}" + (" (created, and removed afterwards)" if space.own_namespace else ""))

    pods, gpu_seconds, lines = 0, 0.0, []
    refused: list[str] = []
    images: dict[str, None] = {}
    for name, node in cluster.nodes.items():
        wanted, reasons = foresee(node, work.get(name, []), config, plan.disturbable)
        refused += reasons
        if obstacle := plan.reach.obstacle(node):
            lines.append(f"  {name}: {count(node.gpus + node.foreign_gpus, 'GPU')}, not probed: {obstacle}")
            continue
        fitting = [(probe, demand) for probe, demand in wanted if not demand.exceeds(config.limits)]
        pods += sum(demand.pods for _, demand in fitting)
        gpu_seconds += sum(demand.gpus * demand.seconds for _, demand in fitting)
        images.update({config.image(probe.image): None for probe, _ in fitting})
        offered = [each for each in node.every_resource if each.allocatable]
        free = ", ".join(f"{node.free(each)} of {each.allocatable} {each.name} free" for each in offered)
        probes = [f"{probe.name} ({_cost(demand, config.limits)})" for probe, demand in wanted]
        lines.append(f"  {name}: {count(node.gpus, 'GPU')}, {free}: {some(probes, 20) or 'no probe'}")

    screen.line((f"Nodes: {len(lines)}", "bold"))
    for line in lines[:NODE_LINES] + ([f"  and {len(lines) - NODE_LINES} more"] if len(lines) > NODE_LINES else []):
        screen.line(line)
    screen.line(("Images:", "bold"))
    for image in images:
        size = cluster.image_sizes.get(image)
        screen.line(f"  {image} ({f'{size / 1e6:,.0f} MB' if size else 'size unknown: no node has it yet'})")
    screen.line(f"About {count(pods, 'pod')} and {gpu_seconds / 60:.1f} GPU-minutes, not counting the time to pull.")

    uses = {use for probes in work.values() for each in probes for use in each.uses}
    blocking = space.unusable or cluster.pods_denied or permissions.refusal(space.lacking, *uses) if work else None
    blocking = blocking or some(dict.fromkeys(refused), 3)
    if space.lacking:
        screen.line(("Missing permissions:", "bold yellow"))
        for each in space.lacking:
            screen.line(f"  {each}" + (" (optional)" if each.use in ("optional", "domains") else ""))
    if not cluster.nodes:
        blocking = "no GPU was found"
    elif work and all(plan.reach.obstacle(cluster.nodes[name]) for name in work):
        blocking = blocking or "no node can be probed"
    screen.line((f"The plan cannot run in full: {blocking}", "bold yellow") if blocking else "The plan can run.")
    return CODES["incomplete"] if blocking else 0


def _cost(demand: Demand, limits: Limits) -> str:
    if demand.exceeds(limits):
        return "left out by limits"
    return count(demand.pods, "pod") + (f"; {demand.remark}" if demand.remark else "")
