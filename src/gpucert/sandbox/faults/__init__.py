"""Ways to break a scenario. Every module here with the tables `FAULTS` and `ODDITIES` adds to the list."""

import importlib
import pkgutil

from gpucert.sandbox.faults.kinds import Fault

_MODULES = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]

FAULTS: dict[str, Fault] = {name: each for module in _MODULES for name, each in getattr(module, "FAULTS", {}).items()}
ODDITIES: dict[str, Fault] = {
    name: each for module in _MODULES for name, each in getattr(module, "ODDITIES", {}).items()
}
