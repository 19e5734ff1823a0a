"""The attributes by which checks ask a node about NVIDIA's or Intel's GPUs. Those vendors' packages compute them."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpucert.inventory.parts import Resource


def _function(module: str, name: str) -> Callable[[], Callable[..., Any]]:
    """Found at its first use, since the vendors' packages stand on this one."""
    return functools.cache(lambda: getattr(importlib.import_module(f"gpucert.vendors.{module}"), name))


def _computed_by(module: str, name: str) -> Any:
    find = _function(module, name)
    return property(lambda self: find()(self))


VENDORS = ("nvidia", "intel", "other")
"""A name of an earlier release. `registry.known` has today's."""

_TENANTS_USE_MPS = _function("nvidia.cards", "tenants_use_mps")


class NodeShortcuts:
    nvidia: bool = _computed_by("nvidia.cards", "present")
    labelled_count: int | None = _computed_by("nvidia.cards", "labelled_count")
    labelled_driver: str | None = _computed_by("nvidia.cards", "labelled_driver")
    has_mig: bool = _computed_by("nvidia.cards", "has_mig")
    single_mig: bool = _computed_by("nvidia.cards", "single_mig")
    hami_register: str | None = _computed_by("nvidia.cards", "hami_register")
    offered_twice: bool = _computed_by("nvidia.cards", "offered_twice")
    offers_only_some: bool = _computed_by("nvidia.cards", "offers_only_some")
    intel: "Resource | None" = _computed_by("intel", "claimed")
    intel_expected: bool = _computed_by("intel", "expected")
    intel_gpus: int = _computed_by("intel", "count")

    def tenants_use_mps(self, resource: "Resource") -> bool:
        return bool(_TENANTS_USE_MPS()(self, resource))


class ResourceShortcuts:
    is_mig: bool = _computed_by("nvidia.cards", "is_mig")


class PluginShortcuts:
    hami: bool = _computed_by("nvidia.device_plugin", "is_hami")
