"""One result from those that a check has had on a node, turn by turn, in a window."""

from gpucert.model.outcomes import FINE, OUTCOMES
from gpucert.model.results import CheckResult, GpuOutcome


def settled_gpus(check: CheckResult) -> set[str]:
    return {uuid for uuid, gpu in check.gpus.items() if _is_settled(gpu)}


def _is_settled(gpu: GpuOutcome) -> bool:
    return gpu.outcome not in ("untested", "error")


def is_open(check: CheckResult, gpus_found: int) -> bool:
    """Whether another turn could add to it. One GPU's failure leaves the others to be tested."""
    partial = check.outcome == "failed" and not check.stands_for and 0 < len(check.gpus) < gpus_found
    return check.unavailable or check.outcome == "error" or partial


def merged(earlier: CheckResult, later: CheckResult, gpus_found: int) -> CheckResult:
    """No later turn takes a failure away, and none that found the node busy takes away a pass."""
    gpus = dict(earlier.gpus)
    for uuid, gpu in later.gpus.items():
        was = gpus.get(uuid)
        if not (was and (was.outcome == "failed" or (_is_settled(was) and not _is_settled(gpu)))):
            gpus[uuid] = gpu
    stands = earlier.outcome == "failed" or (earlier.outcome in FINE and later.outcome in ("untested", "error"))
    result = (earlier if stands else later).model_copy(
        update={
            "gpus": gpus,
            "warnings": list(dict.fromkeys([*earlier.warnings, *later.warnings])),
            "warned": earlier.warned | later.warned,
            "notes": list(dict.fromkeys([*earlier.notes, *later.notes])),
        }
    )
    if earlier.outcome == later.outcome == "failed" and settled_gpus(later) - settled_gpus(earlier):
        result.message = "; ".join(f"{uuid}: {gpu.message}" for uuid, gpu in gpus.items() if gpu.outcome == "failed")
        result.evidence, result.logs = [*earlier.evidence, *later.evidence], earlier.logs | later.logs
    if result.unavailable and (done := len(settled_gpus(result))):
        if done >= max(gpus_found, len(gpus)):
            worst = min(gpus.values(), key=lambda gpu: OUTCOMES.index(gpu.outcome))
            result.outcome, result.message = worst.outcome, worst.message
            result.unavailable = result.withdrawn = False
        else:
            result.message = f"{done} of {gpus_found} GPUs had their turn; at the last, {later.message}"
    return result
