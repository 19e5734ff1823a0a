"""A cluster to try gpucert on: a real control plane, and emulated nodes with simulated GPUs.

It knows nothing of the checks. Only the entry points import it.
"""

from gpucert.sandbox.handle import Sandbox

__all__ = ["Sandbox"]
