"""The verdict of a run, and its exit code."""

from gpucert.common.text import count, excerpt, some
from gpucert.model.results import BusyGpu, CheckResult, Coverage, RunResult, Verdict, WaiverUse
from gpucert.records import ledger

INTERRUPTED = 2
CODES = {"pass": 0, "fail": 1, "incomplete": 5}
SIMULATED = "The GPUs are simulated: this run says nothing about real hardware."


def gaps(checks: list[CheckResult]) -> list[CheckResult]:
    return [each for each in checks if each.outcome in ("error", "blocked", "untested") and not each.waived]


def decide(checks: list[CheckResult], coverage: Coverage, leftovers: list[str]) -> tuple[Verdict, list[str]]:
    """The verdict of these checks' ledger, and the notes that must go with it."""
    entries, notes = ledger.entries(checks), []
    if not coverage.gpus_found:
        notes.append("No GPU was found.")
    elif all(each.standing in ("not_applicable", "stood_for") for each in entries):
        notes.append("Nothing was tested: no selected check applies to this cluster.")
    elif not coverage.probed and coverage.gpus_observed:
        notes.append("The GPUs were observed, not tested: only their metrics were read.")
    elif not coverage.probed:
        notes.append("The selected checks run nothing on a GPU.")
    elif coverage.min_coverage < 1:
        notes.append(f"expect.min_coverage accepts a run that tests {coverage.min_coverage * 100:g}% of the GPUs.")
    if coverage.gpus_recent and not coverage.gpus_tested:
        notes.append("No GPU was tested in this run.")
    if coverage.gpus_waived:
        notes.append(f"Waivers account for {count(coverage.gpus_waived, 'untested GPU')}.")
    waived = {each.id for each in checks if each.waived}
    if orphans := [e for e in entries if e.check in waived and e.standing == "untested" and e.outcome is None]:
        what, where = some(sorted({e.check for e in orphans}), 4), some(sorted({str(e.node) for e in orphans}))
        notes.append(f"A waived node stands for no other, so {what} stayed untested on {where}.")
    return ledger.verdict(entries, coverage, leftovers), notes


def of_waiver(waiver: WaiverUse) -> str:
    what = f"{waiver.check} on {some(waiver.nodes)}" + (f" ({some(waiver.gpus)})" if waiver.gpus else "")
    if waiver.expired:
        return f"The waiver of {what} expired on {waiver.expires} and counts for nothing: {excerpt(waiver.reason)}"
    used = f"covers {count(waiver.checks_waived, 'check')}" if waiver.checks_waived else "was not needed"
    return f"The waiver of {what}, until {waiver.expires}, {used}: {excerpt(waiver.reason)}"


def of_max_age(checks: list[CheckResult], busy: list[BusyGpu]) -> list[str]:
    notes = []
    if nodes := dict.fromkeys(
        [e.node for e in busy if not e.overdue] + [e.node for e in checks if e.recent and e.node]
    ):
        notes.append(f"expect.max_age accepts earlier passes of GPUs that are busy now, on {some(nodes)}.")
    if late := [f"{each.uuid or 'a GPU'} on {each.node} ({each.overdue})" for each in busy if each.overdue]:
        notes.append(f"Busy and overdue: {some(late, 4)}.")
    return notes


def exit_code(result: RunResult) -> int:
    return INTERRUPTED if result.interrupted else CODES[result.verdict]
