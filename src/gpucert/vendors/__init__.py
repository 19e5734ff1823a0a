"""All that knows a maker of GPUs. Each module here that has a `VENDOR` is one; see docs/vendors.md."""

from gpucert.diagnosis.messages import Rule
from gpucert.inventory.operands import Part
from gpucert.inventory.registry import register, unregister
from gpucert.vendors.interface import Vendor

__all__ = ["Part", "Rule", "Vendor", "register", "unregister"]
