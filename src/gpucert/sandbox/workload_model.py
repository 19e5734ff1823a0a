"""What a modelled card and machine have to say about real workloads."""

from gpucert.yamlfile import Strict


class WorkloadGpuState(Strict):
    speed: float = 1.0
    """Of a healthy card of its kind."""


class WorkloadMachine(Strict):
    pass
