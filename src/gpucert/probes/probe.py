"""Declaring a probe: a function that works on one node and returns what it observed."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pytest

from gpucert.config import Config
from gpucert.errors import BadUsage
from gpucert.inventory.node import GpuNode, Resource
from gpucert.probes.budget import Demand
from gpucert.run.permissions import Use


@dataclass(frozen=True)
class Probe:
    name: str
    function: Callable[..., Any]
    needs: tuple[str, ...]
    """The probes whose observations are its further arguments."""
    demand: Callable[[GpuNode, Config], Demand] | None
    """None for a probe that starts no pod."""
    image: str
    uses: tuple[Use, ...]
    """The permissions that it needs beyond those of every probe."""
    wants: Callable[[GpuNode], list[Resource]] | None
    """It needs a free slot of one of these. None for a probe that only looks, and so runs on a busy node too."""
    optional: frozenset[str]
    """The needs that it can do without: it gets None for one that was left untested, or failed if it only looks."""
    beside_mps: bool = False
    """It starts no CUDA where tenants use MPS. Any other probe is kept off such a node."""


PROBES: dict[str, Probe] = {}

Observe = Callable[[str], object]
"""Gives what the probe of that name observed on a node, or raises its problem."""


def _any_gpu(node: GpuNode) -> list[Resource]:
    return node.advertised


def probe(
    demand: Callable[[GpuNode, Config], Demand] | None = None,
    *,
    image: str = "vectoradd",
    uses: tuple[Use, ...] = (),
    wants: Callable[[GpuNode], list[Resource]] | None = _any_gpu,
    beside_mps: bool = False,
) -> Callable[[Callable[..., Any]], object]:
    """Make a function `(bench, other probes...)` a fixture.

    The engine runs the probes that the selected checks need, one after another on each node and on all nodes at once.
    The fixture waits for its node's turn to end, and gives the observation or raises the problem.
    """

    def declare(function: Callable[..., Any]) -> object:
        name = function.__name__
        register(name, function, demand, image=image, uses=uses, wants=wants, beside_mps=beside_mps)

        def fixture(node: GpuNode, observe: Observe) -> object:
            return observe(name)

        fixture.__doc__ = function.__doc__
        return pytest.fixture(name=name)(fixture)

    return declare


def register(
    name: str,
    function: Callable[..., Any],
    demand: Callable[[GpuNode, Config], Demand] | None,
    *,
    image: str,
    uses: tuple[Use, ...] = (),
    wants: Callable[[GpuNode], list[Resource]] | None = _any_gpu,
    beside_mps: bool = False,
) -> Probe:
    """Make a probe known to the engine. One that took another's name would answer for that one's checks."""
    if name in PROBES and (other := inspect.getfile(PROBES[name].function)) != inspect.getfile(function):
        raise BadUsage(f"{inspect.getfile(function)}: {other} has a probe named '{name}' already")
    needs = list(inspect.signature(function).parameters.values())[1:]
    optional = frozenset(each.name for each in needs if each.default is None)
    names = tuple(each.name for each in needs)
    PROBES[name] = Probe(name, function, names, demand, image, uses, wants, optional, beside_mps)
    return PROBES[name]


def in_order(fixture_names: Iterable[str]) -> list[Probe]:
    """The probes among these fixtures, each once and after those that it needs."""
    found: dict[str, Probe] = {}
    for name in fixture_names:
        if name in PROBES and name not in found:
            found.update({each.name: each for each in in_order(PROBES[name].needs)})
            found[name] = PROBES[name]
    return list(found.values())
