"""What a GPU's metrics say of its health, whoever made it. None stands for a signal that is not exported."""

from dataclasses import dataclass
from typing import NamedTuple

from gpucert.model.outcomes import Finding


class ErrorEvent(NamedTuple):
    """An error that the driver has reported."""

    text: str
    finding: Finding | None = None
    """None for one that says nothing against the card, as when an application caused it."""
    also_found_by: tuple[str, ...] = ()
    """The checks whose waivers cover it too."""


@dataclass(frozen=True)
class Vitals:
    uuid: str
    vendor: str
    model: str = ""
    pods: tuple[str, ...] = ()
    """Those that the metrics attribute it to, as `namespace/name`."""
    parts: int = 1
    """How many partitions of it have series, where resources count those."""
    errors: tuple[ErrorEvent, ...] | None = None
    uncorrected_ecc: int | None = None
    remap_failed: bool | None = None
    remap_pending: bool | None = None
    slowdowns: tuple[str, ...] | None = None
    temperature_c: float | None = None
    hot_c: float = 88
    """Data-centre cards begin to slow themselves at about this."""
    clock_mhz: float | None = None
    power_w: float | None = None
    utilisation: float | None = None
    """In percent."""
    replays: int | None = None
    """Of its PCIe link, since the driver was loaded."""

    # Over `prometheus.lookback`.
    new_remaps: int | None = None
    """Of rows with uncorrectable errors."""
    earlier_slowdowns: tuple[str, ...] = ()
    hottest_c: float | None = None
    replays_a_minute: float | None = None
    """The most that lasted five minutes."""
    vanished: bool = False
    """It had series then, and has none now."""
