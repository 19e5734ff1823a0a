"""The real Kubernetes control plane, and what it holds before any run."""

from gpucert import compat

__getattr__ = compat.former_names(__name__)
