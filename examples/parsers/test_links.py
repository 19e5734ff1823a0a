"""Reading a tool's output with a parser:  gpucert run --checks examples/parsers/test_links.py -m links"""

from pathlib import Path

from gpucert.api import Finding, Manifest, Output, ProbeContext, Suite, Survey, probe
from gpucert.parsers import smi_topo

POD = Manifest.load(Path(__file__).with_name("links.yaml"), timeout=60)
FAR_APART = Finding("scheduler", "A pod gets GPUs on different NUMA nodes", "On {node}: nvidia-smi topo -m")
suite = Suite("links", order=610, applies=POD.suits)


@probe(POD.demand, image=POD.image)
def topology(context: ProbeContext, working_gpus: Survey) -> object:
    return POD.run(context, working_gpus, lambda output: output)


@suite.check("near", FAR_APART)
def test_two_gpus_are_near_each_other(topology: Output) -> None:
    """The two GPUs of a pod must not have to talk across the link between NUMA nodes."""
    links = [link for gpu in smi_topo.parse(topology.log) for link in gpu.links]
    assert links, "nvidia-smi shows no link between the GPUs"
    assert "SYS" not in links, "the GPUs are joined by SYS"
