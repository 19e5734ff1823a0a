"""DCGM's diagnostic, an all-reduce within the node, and a burn-in."""

from gpucert.checks import Suite, note, warn
from gpucert.common.text import some
from gpucert.fixtures import health
from gpucert.fixtures.burn import Readings
from gpucert.fixtures.diag import DIAG_FAILS, MODEL_BOUND, NEVER_SET_UP
from gpucert.fixtures.nccl import NO_ALL_REDUCE, Reduction
from gpucert.model.outcomes import ClusterFault, Untested
from gpucert.parsers.dcgmi_diag import PERSISTENCE_MODE, Diagnostic, DiagTest
from gpucert.run.plan import Plan
from gpucert.workloads import findings

suite = Suite("hardware", order=150, profiles=("nightly", "benchmark"), subject="pool")

FABRIC = "The fabric between nodes was not tested: the all-reduce stays within each node."
SAME_FAULT = {
    "driver.ecc": (4, 57, 103, 106),
    "driver.row_remap": (6, 7, 8, 80, 83, 84, 85, 132),
    "driver.sram": (118,),
    "driver.fabric": (112, 123),
}
"""DCGM's error ids for what a check of `driver` finds too."""


def _already_waived(plan: Plan, test: DiagTest) -> bool:
    ids = {each.error_id for each in test.complaints} - {PERSISTENCE_MODE}
    checks = [next((check for check, own in SAME_FAULT.items() if each in own), None) for each in ids]
    return bool(checks) and all(health.already_waived(plan, each) for each in checks)


@suite.check("diag", DIAG_FAILS)
def test_dcgm_diagnostic_passes(diagnostic: Diagnostic, plan: Plan) -> None:
    """Every test that `dcgmi diag` has for the card must pass, and one that it skips is no pass.

    Persistence mode being off only warns, as does a PCIe link that is no better on the node's other cards.
    """
    failures = [test for test in diagnostic.failures if not _already_waived(plan, test)]
    assert not failures, some(map(str, failures))
    for each in diagnostic.tests:
        if each.status in ("Fail", "Warn"):
            warn("persistence mode is off" if each.only_persistence_mode else str(each))
    reasons = {x.name: [*(each.text for each in x.complaints), *x.info] for x in diagnostic.tests if x.skipped}
    lacking = [name for name in (*MODEL_BOUND, *NEVER_SET_UP) if reasons.get(name) == []]
    if lacking:
        note(f"DCGM left out {some(lacking)}, which it does not offer for the card or in its image.")
    if skipped := [": ".join([name, *why[:1]]) for name, why in reasons.items() if name not in lacking]:
        raise Untested(f"DCGM skipped {some(skipped)}; set hardware.diag_level to a level that this card supports")


@suite.check("nccl", NO_ALL_REDUCE)
def test_all_reduce_has_no_wrong_value(all_reduce: Reduction) -> None:
    """An NCCL all-reduce across the node's GPUs must give no wrong value."""
    note(FABRIC)
    if all_reduce.within_socket:
        note("Where the topology manager keeps a pod on one NUMA node, the all-reduce had only the GPUs of one.")
    result = all_reduce.result
    wrong = sum(row.wrong or 0 for row in result.rows) or result.out_of_bounds
    assert not wrong, f"the all-reduce gave {wrong:g} wrong values"
    assert result.ranks == all_reduce.gpus, f"{result.ranks} of {all_reduce.gpus} GPUs took part"
    if all_reduce.left_out:
        raise all_reduce.left_out


@suite.check("burn_in", findings.WRONG_NUMBERS)
def test_burn_in_has_no_wrong_product(wrong_elements: int) -> None:
    """With all free GPUs of the node loaded for `hardware.burn_in`, every product of matrices must be exact."""
    note(FABRIC)
    assert wrong_elements == 0, f"{wrong_elements} elements of the products were wrong"


@suite.check("health", health.SLOWED)
def test_gpu_is_healthy_after_the_burn_in(readings: Readings, plan: Plan) -> None:
    """The `driver` health checks must still hold after the burn-in, and the hardware must not slow a GPU during it."""
    gpu, loaded = readings.after, readings.loaded
    for check, finding in health.faults_of(gpu).items():
        if finding != health.SLOWED and not health.already_waived(plan, check):
            raise ClusterFault(f"{finding.summary} after the burn-in", finding)
    if (gpu.slowdowns or loaded.slowdowns) and health.already_waived(plan, "driver.slowdown"):
        return
    assert not gpu.slowdowns, f"{', '.join(gpu.slowdowns)} active at {gpu.temperature_c} C after the burn-in"
    during = f"{', '.join(loaded.slowdowns)} active at {loaded.temperature_c} C under load"
    assert not any(each.startswith("hw_") for each in loaded.slowdowns), during
    if loaded.slowdowns:
        warn(during)
