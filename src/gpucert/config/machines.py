"""An entry of `expect.machines`."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from gpucert.config.values import Count, Section, VersionRule
from gpucert.config.verdict import Words

_MIB = {"": 1, "m": 1, "g": 1024}


def _mebibytes(value: object) -> float:
    """A data sheet's GB is nearer to a GiB than to a thousand million bytes."""
    found = re.fullmatch(r"(?:>= ?)?(\d{1,9}(?:\.\d+)?) ?(?:([mg])i?b?)?", str(value).strip().lower())
    if not found or (mib := float(found[1]) * _MIB[found[2] or ""]) < 1024:
        raise ValueError(f"'{value}' is not an amount of memory such as 80GB or 81559MiB")
    return mib


def _watts(value: object) -> float:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?W?", str(value).strip())):
        raise ValueError(f"'{value}' is not a power such as 700W")
    return float(found[1])


def _lanes(value: object) -> object:
    return value.strip("x") if isinstance(value, str) else value


def _switch(value: object) -> object:
    return {"enabled": True, "disabled": False}.get(str(value).lower(), value)


class ExpectedMachine(Section):
    nodes: Words | None = None
    """A label selector. Without it, every GPU node."""
    gpus: Count | None = None
    """How many cards each node has: a count or a range."""
    nics: NonNegativeInt | None = None
    """The least number of RDMA ports that are up, and alike in kind and rate."""
    model: Words | None = None
    """Of each card. It may hold `*`. Case does not count, and a hyphen equals a space."""
    driver: VersionRule | None = None
    """As `expect.driver`."""
    memory: Annotated[float, BeforeValidator(_mebibytes)] | None = None
    """Of each card, such as `80GB`. A card may show up to a tenth less, which ECC and its firmware take."""
    pcie_width: Annotated[int, BeforeValidator(_lanes), Field(ge=1, le=32)] | None = None
    """The least, while the card works."""
    pcie_generation: PositiveInt | None = None
    """The least, while the card works."""
    nvlinks: NonNegativeInt | None = None
    """The least number that are up on each card."""
    ecc: Annotated[bool, BeforeValidator(_switch)] | None = None
    """Whether ECC is on."""
    power_limit: Annotated[float, BeforeValidator(_watts)] | None = None
    """The least, in watts."""
    vbios: Words | None = None
    """Its version, which may hold `*`."""

    @property
    def of_cards(self) -> set[str]:
        """The keys that are set, and that only a card's driver can answer."""
        return {key for key, value in self if value is not None} - {"nodes", "gpus", "nics"}
