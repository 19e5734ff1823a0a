"""A vendor with a device plugin, and its suite, as a `--checks` file."""

from gpucert.checks import EachGpu, Suite
from gpucert.diagnosis import findings, stack
from gpucert.model.outcomes import ClusterFault, Finding, Unavailable
from gpucert.model.results import Gpu, Sighting
from gpucert.probes.budget import Demand
from gpucert.probes.manifest import container_patch
from gpucert.probes.pod import Stage
from gpucert.probes.probe import probe
from gpucert.vendors import Rule, Vendor, register

WOUND_DOWN = Finding("hardware", "A toy's spring has wound down", "On {node}: toyctl wind")
WRONG_SUM = Finding("hardware", "A toy adds wrongly", "On {node}: toyctl test")


class Toy(Vendor):
    name = "toy"
    title = "Toy"
    kernel_check = "toy.sum"
    resources = r"toy\.example/card"
    labels = {"toy.example/present": "true"}
    taints = ("toy.example/card",)
    rules = (Rule(["probe"], "the spring is slack", WOUND_DOWN),)
    advice = {
        findings.UNHEALTHY: "On {node}: toyctl status",
        findings.NOT_ADVERTISED: "On {node}: toyctl plug",
        findings.CRASHED: "On {node}: toyctl log",
    }


register(Toy())
suite = Suite("toy", order=35, vendor="toy")

# The sandbox has no card behind such a resource, so a node's label says how its toys behave.
SCRIPTS = {"right": "echo $((1 + 2))", "slack": "echo the spring is slack; exit 1", "odd": "echo XID 79; exit 1"}


def cards(node):
    return node.resources_of("toy")


@probe(lambda node, _: Demand(node.gpus, node.gpus), image="shell", wants=cards)
def toy_sum(context):
    node, (resource,) = context.node, cards(context.node)
    script = container_patch(image="shell", command=["/bin/sh", "-c", SCRIPTS[node.labels.get("toys", "right")]])
    pods = [context.launch(context.manifest(script, resource=resource)) for _ in range(node.free(resource))]
    for pod in pods:
        context.until(pod, Stage.FINISHED)
    sums = {f"{node.name}/{number}": context.log(pod).strip() for number, pod in enumerate(pods)}
    gpus = [Gpu(uuid=each, model="Toy One", driver="1.0", tested=True) for each in sums]
    context.evidence.sighting = Sighting(gpus_found=resource.capacity, gpus=gpus, holders=node.holders, vendor="toy")
    return EachGpu(sums, Unavailable(f"held by {node.holders}") if node.tenants else None)


@suite.check("healthy", findings.UNHEALTHY)
def test_every_toy_is_offered(node):
    """Every toy must be allocatable."""
    if not node.advertised_by("toy"):
        raise stack.why_nothing_is_offered(node, "toy")
    if any(each.allocatable < each.capacity for each in cards(node)):
        raise ClusterFault(stack.amounts(node, "toy"))


@suite.check("sum", WRONG_SUM)
def test_toy_adds(toy_sum):
    """One and two must make three."""
    assert toy_sum == "3"
