"""The keys for the benchmark gate, waivers and nightly runs."""

from gpucert.config.values import Section


class JobExpectations(Section):
    """Keys of `expect`."""


class JobSettings(Section):
    """Top-level keys."""
