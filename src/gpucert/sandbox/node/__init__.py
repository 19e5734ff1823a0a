"""The emulated nodes: what a kubelet and a container runtime do."""

from gpucert import compat

__getattr__ = compat.former_names(__name__)
