"""A GPU pod gets the driver's tools."""

from gpucert.checks import Suite
from gpucert.outcomes import Finding

suite = Suite("tools", order=400)

NO_TOOLS = Finding("runtime", "A GPU pod gets no nvidia-smi", "On {node}: nvidia-ctk --version")


@suite.check("smi", NO_TOOLS)
def test_nvidia_smi_is_injected(smi_path: str) -> None:
    """A GPU pod must find nvidia-smi, whatever its image."""
    assert smi_path.endswith("/nvidia-smi"), "nvidia-smi is not on the PATH"
