"""Certify every GPU of a Kubernetes cluster."""

from gpucert import compat

__version__ = "0.1.0"

compat.install()
