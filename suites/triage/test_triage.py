"""What the metrics say of each GPU, busy or not. Other profiles ask it of the nodes whose GPUs they cannot all get."""

import statistics

from gpucert.checks import EVERY_VENDOR, Fleet, Suite, note, warn
from gpucert.common.options import PROFILES, TRIAGE
from gpucert.common.text import count, excerpt, some
from gpucert.diagnosis import findings
from gpucert.fixtures.health import already_waived
from gpucert.fixtures.vitals import Watched
from gpucert.inventory import registry
from gpucert.inventory.node import GpuNode
from gpucert.model.outcomes import ClusterFault, NotApplicable
from gpucert.model.vitals import Vitals
from gpucert.probes.problems import worst
from gpucert.run.plan import Plan
from gpucert.triage import outliers

suite = Suite(TRIAGE, order=75, profiles=(*PROFILES, TRIAGE), subject="busy", vendor=EVERY_VENDOR)

MOST_REPLAYS_A_MINUTE, MANY_REPLAYS = 8, 1000


@suite.check("observed", findings.MISSING_GPU)
def test_every_gpu_is_in_the_metrics(node: GpuNode, watched: Watched, plan: Plan) -> None:
    """Each GPU of the node must have metrics."""
    for each in watched.notes:
        note(each)
    for vendor in (each for each in node.vendors if each not in watched.unseen):
        own = [each for each in watched.gpus.values() if each.vendor == vendor]
        sure = registry.named(vendor).count_is_sure(node)  # or else it may count partitions
        seen, due = sum(1 if sure else each.parts for each in own if not each.vanished), node.gpus_of(vendor)
        if seen < due and not already_waived(plan, "metrics.series"):
            gone = tuple(each.uuid for each in own if each.vanished)
            said = f"there are series for {seen} of {count(due, 'GPU')}" + (f"; gone: {some(gone)}" if gone else "")
            telemetry = registry.named(vendor).telemetry
            finding = findings.NOT_IN_METRICS if seen or not telemetry else telemetry.no_metrics
            raise ClusterFault(said, finding, gpus=gone).of(vendor)
    if problem := worst(watched.unseen.values()):
        if plan.triage:
            raise problem
        note("Some busy GPUs have no metrics that the run could read, and so were not even observed.")
        raise NotApplicable(excerpt(str(problem)))


@suite.check("xid", findings.NEEDS_RESET)
def test_driver_has_reported_no_fatal_error(vitals: Vitals, plan: Plan) -> None:
    """A GPU must have had no fatal XID, or other error that its driver calls fatal. Any lesser one warns."""
    if vitals.errors is None:
        note("Some GPUs have no series of errors, as on a healthy card or where none is collected.")
    for each in vitals.errors or ():
        if not each.finding:
            warn(f"it has had {each.text}")
        elif not any(already_waived(plan, check) for check in each.also_found_by):
            raise ClusterFault(f"it has had {each.text}", each.finding).of(vitals.vendor)


@suite.check("memory", findings.ECC_ERRORS)
def test_memory_is_sound(vitals: Vitals, plan: Plan) -> None:
    """A GPU must have no uncorrected ECC error, and no row remap that is pending or has failed. A new remap warns."""
    if vitals.remap_failed and not any(already_waived(plan, each) for each in ("driver.row_remap", "metrics.xid")):
        raise ClusterFault("a row remap failed", findings.WORN_OUT).of(vitals.vendor)
    if vitals.uncorrected_ecc and not already_waived(plan, "driver.ecc"):
        raise ClusterFault(f"{vitals.uncorrected_ecc} uncorrected ECC errors").of(vitals.vendor)
    if vitals.remap_pending and not already_waived(plan, "driver.row_remap"):
        raise ClusterFault("a row remap is pending", findings.BAD_ROWS).of(vitals.vendor)
    if vitals.new_remaps:
        warn(f"uncorrectable errors have had {count(vitals.new_remaps, 'row')} remapped lately")
    if vitals.uncorrected_ecc is None and not vitals.vanished:
        note("Some GPUs export no count of ECC errors, so none could be seen there: add it to their counters.")
        if vitals.remap_failed is None:
            raise NotApplicable("the card exports nothing about the health of its memory")


@suite.check("slowdown", findings.SLOWED)
def test_gpu_is_not_slowed_by_heat_or_power(vitals: Vitals, plan: Plan) -> None:
    """A GPU must not be slowed by heat or by its power supply. An earlier slowdown warns, as does great heat."""
    heat = f" at {vitals.temperature_c:g} C" if vitals.temperature_c else ""
    if vitals.slowdowns and not already_waived(plan, "driver.slowdown"):
        raise ClusterFault(f"{some(vitals.slowdowns)} active{heat}").of(vitals.vendor)
    if vitals.earlier_slowdowns:
        warn(f"it has lately been slowed by {some(vitals.earlier_slowdowns)}")
    if (hottest := max(vitals.temperature_c or 0, vitals.hottest_c or 0)) >= vitals.hot_c:
        warn(f"it has reached {hottest:g} C")
    if vitals.slowdowns is None and not vitals.vanished:
        note("Some GPUs export no reasons for their clocks, so only heat was judged: add them to their counters.")
        if not hottest:
            raise NotApplicable("the card exports neither its temperature nor the reasons for its clocks")


@suite.check("pcie", findings.LINK_ERRORS)
def test_pcie_link_does_not_replay(vitals: Vitals, watched: Watched, plan: Plan) -> None:
    """A PCIe link must not replay more than 8 packets a minute. With no rate, a count far above its peers' warns."""
    if vitals.replays is None:
        raise NotApplicable("the card exports no count of PCIe replays")
    if (rate := vitals.replays_a_minute) is not None:
        if rate > MOST_REPLAYS_A_MINUTE and not already_waived(plan, "hardware.link_errors"):
            raise ClusterFault(f"its PCIe link has had {rate:.0f} replays a minute").of(vitals.vendor)
    elif vitals.replays >= MANY_REPLAYS:
        usual = statistics.median_low([x.replays or 0 for x in watched.gpus.values() if x is not vitals] or [0])
        if vitals.replays > 10 * usual:
            warn(f"its PCIe link has had {vitals.replays} replays, against {usual} of the node's other cards")


@suite.advice("outliers", subject="cluster")
def test_no_gpu_stands_out(fleet: Fleet) -> None:
    """A GPU's clock and temperature should be like those of equally loaded GPUs of its job, or else of its node."""
    if not any(each.observed for each in fleet.nodes):
        raise NotApplicable("no GPU was observed")
    for each in outliers.find(fleet.nodes):
        warn(each.reason, gpu=each.uuid)
