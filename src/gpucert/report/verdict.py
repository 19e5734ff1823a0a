"""The verdict of a run, and its exit code."""

from gpucert.results import BusyGpu, CheckResult, Coverage, RunResult, Verdict, WaiverUse
from gpucert.text import count, excerpt, some

INTERRUPTED = 2
CODES = {"pass": 0, "fail": 1, "incomplete": 5}
SIMULATED = "The GPUs are simulated: this run says nothing about real hardware."


def gaps(checks: list[CheckResult]) -> list[CheckResult]:
    return [each for each in checks if each.outcome in ("error", "blocked", "untested") and not each.waived]


def decide(checks: list[CheckResult], coverage: Coverage, leftovers: list[str]) -> tuple[Verdict, list[str]]:
    """The verdict, and the notes that must go with it."""
    notes, open_ = [], [each for each in gaps(checks) if not each.recent]
    vouched = coverage.gpus_tested + coverage.gpus_recent + coverage.gpus_waived
    covered = coverage.gpus_found > 0 and vouched / coverage.gpus_found >= coverage.min_coverage
    if not coverage.gpus_found:
        notes.append("No GPU was found.")
    elif not coverage.probed:
        notes.append("The selected checks run nothing on a GPU.")
        covered = True
    elif coverage.min_coverage < 1:
        notes.append(f"expect.min_coverage accepts a run that tests {coverage.min_coverage * 100:g}% of the GPUs.")
        open_ = [each for each in open_ if not (covered and each.unavailable)]
    if coverage.gpus_waived:
        notes.append(f"Waivers account for {count(coverage.gpus_waived, 'untested GPU')}.")
    if any(each.outcome == "failed" and not each.waived for each in checks):
        return "fail", notes
    return ("pass" if covered and not open_ and not leftovers else "incomplete"), notes


def of_waiver(waiver: WaiverUse) -> str:
    what = f"{waiver.check} on {some(waiver.nodes)}"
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
