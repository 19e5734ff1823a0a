"""The keys for the suites that run real workloads."""

from gpucert.config.values import Section


class WorkloadImages(Section):
    """Keys of `images`."""


class WorkloadSettings(Section):
    """Top-level keys."""
