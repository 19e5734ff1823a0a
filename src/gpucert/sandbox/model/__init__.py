"""The modelled machines of a scenario, from which everything else in the sandbox takes its behaviour."""

from gpucert import compat

__getattr__ = compat.former_names(__name__)
