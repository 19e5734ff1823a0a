"""Checks in Python:  gpucert run --checks examples/python/test_team.py -m 'own or team'"""

from pathlib import Path

from gpucert.checks import Suite
from gpucert.fixtures.own_pod import Manifest, Output
from gpucert.fixtures.survey import Survey
from gpucert.outcomes import Finding
from gpucert.parsers import nccl
from gpucert.parsers.smi_xml import GpuStatus
from gpucert.probes.bench import Bench
from gpucert.probes.probe import probe


# A plain test with one of gpucert's fixtures. It is called for each GPU, and reported as own.full_pcie_width.
def test_full_pcie_width(gpu: GpuStatus) -> None:
    """Each GPU must have all the PCIe lanes that it can use."""
    assert gpu.pcie_width == gpu.pcie_max_width, f"it has {gpu.pcie_width:g} of {gpu.pcie_max_width:g} lanes"


# A suite with its own pod, probe and measurement.
POD = Manifest.load(Path(__file__).with_name("pair.yaml"), timeout=300)
NO_EXCHANGE = Finding("hardware", "Two GPUs cannot exchange data correctly", "On {node}: nvidia-smi nvlink -e")
suite = Suite("team", order=600, profiles=("acceptance", "nightly", "benchmark"), applies=POD.suits)


@probe(POD.demand, image=POD.image)
def pair(bench: Bench, working_gpus: Survey) -> object:
    def read(output: Output) -> Output:
        if output.exit_code == 0:
            rates = [row.bus_gb_s for row in nccl.parse(output.log).rows[1:]]  # the first cycle warms up
            output.measure("team.pair.bandwidth", "GB/s", rates, higher_is_better=True)
        return output

    return POD.run(bench, working_gpus, read)


@suite.check("pair", NO_EXCHANGE)
def test_two_gpus_reduce_correctly(pair: Output) -> None:
    """An all-reduce between two GPUs must finish with no wrong value."""
    assert pair.exit_code == 0, f"all_reduce_perf ended with {pair}"
    assert nccl.parse(pair.log).out_of_bounds == 0
