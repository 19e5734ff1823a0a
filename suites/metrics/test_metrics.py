"""Each node's dcgm-exporter tells the truth about every GPU, also those that tenants hold."""

from gpucert.checks import Suite, warn
from gpucert.diagnosis import findings, stack
from gpucert.fixtures.exporter import FROZEN, Exported, Rise, Scrape, has_exporter
from gpucert.inventory.node import GpuNode
from gpucert.outcomes import ClusterFault, Finding, NotApplicable
from gpucert.text import some

suite = Suite("metrics", order=70, applies=has_exporter)

IMPLAUSIBLE = Finding("monitoring", "The exporter reports impossible values", "Restart the dcgm-exporter pod on {node}")
FATAL_XID = Finding(
    "hardware",
    "A GPU has had a fatal XID, or has run out of spare memory rows",
    "On {node}: dmesg | grep -i xid. The exporter repeats its last XID until it restarts, also after a repair",
)
NOT_SCRAPED = Finding(
    "monitoring", "Prometheus lacks a node's GPU series", "Look for the exporter among Prometheus's targets"
)

PLAUSIBLE = {
    "GPU_TEMP": (1, 120),
    "MEMORY_TEMP": (0, 130),
    "POWER_USAGE": (0, 3000),
    "GPU_UTIL": (0, 100),
    "FB_USED": (0, 2**21),
    "FB_FREE": (0, 2**21),
    "SM_CLOCK": (0, 10_000),
    "PROF_GR_ENGINE_ACTIVE": (0, 1.01),
}
FATAL_XIDS = {48, 62, 64, 74, 79, 95, 119, 120, 140}
APPLICATION_XIDS = {0, 13, 31, 43, 45, 68, 109}
"""The device plugin ignores these too."""


@suite.check("series", stack.NO_METRICS)
def test_every_gpu_has_series(scrape: Scrape) -> None:
    """The node's exporter must have series for every GPU."""
    absent = [uuid for uuid in scrape.probed if uuid not in scrape.gpus]
    assert not absent, f"there is no series for {some(absent)}"
    assert len(scrape.gpus) >= scrape.cards, f"there are series for {len(scrape.gpus)} of {scrape.cards} GPUs"


@suite.check("plausible", IMPLAUSIBLE)
def test_values_are_plausible(exported: Exported) -> None:
    """What a card exports must be physically possible. DCGM's markers for a missing value are not."""
    for field, (least, most) in PLAUSIBLE.items():
        for value in exported.values(field):
            assert least <= value <= most, f"{field} is {value:.0f}"


@suite.check("xid", FATAL_XID)
def test_no_fatal_xid_or_remap_failure(node: GpuNode, exported: Exported) -> None:
    """No GPU may report a fatal XID or a failed row remap."""
    assert not any(exported.values("ROW_REMAP_FAILURE")), "a row remap failed"
    for xid in {int(each) for each in exported.values("XID_ERRORS")} - APPLICATION_XIDS:
        if any(each.allocatable < each.capacity for each in node.advertised):
            raise ClusterFault(f"its last XID is {xid}", findings.UNHEALTHY)
        assert xid not in FATAL_XIDS, f"its last XID is {xid}"
        warn(f"its last XID is {xid}")


@suite.advice("idle")
def test_reserved_gpus_are_in_use(node: GpuNode, exported: Exported) -> None:
    """A GPU that a tenant has reserved should be in use. This is one sample, so it may have caught a pause."""
    holders = exported.pods & {each.name for each in node.tenants}
    if not holders or exported.utilisation is None:
        raise NotApplicable("the exporter attributes the GPU to no tenant")
    assert exported.utilisation >= 1, f"reserved by {some(sorted(holders))}, and idle"


@suite.check("load", FROZEN, profiles=("nightly",))
def test_figures_follow_a_load(load: Rise) -> None:
    """Under load, a GPU's utilisation, power and memory must rise, and an unshared one be attributed to its pod."""
    assert not load.flat, "; ".join(load.flat)
    assert not load.unattributed, f"it is attributed to {some(load.after.pods) or 'no pod'}, not to {load.pod}"


@suite.check("prometheus", NOT_SCRAPED)
def test_series_reach_prometheus(in_prometheus: frozenset[str], scrape: Scrape) -> None:
    """With `prometheus.url`, every GPU that the exporter knows must have a current series there."""
    absent = sorted(scrape.gpus.keys() - in_prometheus)
    assert not absent, f"it has nothing on {some(absent)}"
