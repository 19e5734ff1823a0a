"""The vendors that gpucert knows: each module of `vendors/`, and those that a user's file registers.

Nodes and resources hold a vendor's name, never the vendor: a worker gets them before it has run the user's files.
"""

import functools
import importlib
import pkgutil
from typing import TYPE_CHECKING

from gpucert.common.errors import BadUsage, suggest
from gpucert.model.results import DEFAULT_VENDOR

if TYPE_CHECKING:
    from gpucert.vendors.interface import Vendor

OTHER = "other"
"""Stands for the vendors whose GPUs no probe can test."""

_PACKAGE = "gpucert.vendors"
_REGISTERED: dict[str, "Vendor"] = {}


@functools.cache
def _shipped() -> dict[str, "Vendor"]:
    folder = importlib.import_module(_PACKAGE).__path__
    modules = (importlib.import_module(each.name) for each in pkgutil.iter_modules(folder, f"{_PACKAGE}."))
    return {each.VENDOR.name: each.VENDOR for each in modules if "VENDOR" in vars(each)}


@functools.cache
def _by_name() -> dict[str, "Vendor"]:
    return _shipped() | _REGISTERED


@functools.cache
def known() -> tuple["Vendor", ...]:
    """The default vendor first, and `OTHER` last."""
    return tuple(sorted(_by_name().values(), key=lambda each: (each.name != DEFAULT_VENDOR, each.name == OTHER)))


def named(name: str) -> "Vendor":
    try:
        return _by_name()[name]
    except KeyError:
        how = "or add it first with gpucert.vendors.register"
        raise BadUsage(f"there is no vendor '{name}'; {suggest(name, _by_name())} ({how})") from None


def kernel_checks() -> set[str]:
    """A GPU counts as tested by what these judge."""
    return {check for each in known() for check in (each.kernel_check, *each.further_kernel_checks) if check}


def register(vendor: "Vendor") -> None:
    """Add a vendor, before the checks that name it are declared."""
    if not (vendor.name and vendor.kernel_check and (vendor.resources or vendor.dra_driver)):
        raise BadUsage(
            f"the vendor {type(vendor).__name__} needs a name, a kernel_check, and resources or a dra_driver"
        )
    for other in known():
        if clash := _exclusive(vendor) & _exclusive(other):
            raise BadUsage(f"the vendor '{vendor.name}' cannot have {min(clash)}, which '{other.name}' has already")
    _REGISTERED[vendor.name] = vendor
    _forget()


def unregister(name: str) -> None:
    del _REGISTERED[name]
    _forget()


def registered() -> list["Vendor"]:
    return list(_REGISTERED.values())


def _forget() -> None:
    _by_name.cache_clear()
    known.cache_clear()


def _exclusive(vendor: "Vendor") -> set[str]:
    drivers = [f"the DRA driver '{vendor.dra_driver}'"] * bool(vendor.dra_driver)
    return {f"the name '{vendor.name}'", *drivers, *(f"the role '{each.role}'" for each in vendor.parts)}
