"""The verdict of a run, and its exit code."""

from gpucert.results import CheckResult, Coverage, RunResult, Verdict

INTERRUPTED = 2
SIMULATED = "The GPUs are simulated: this run says nothing about real hardware."


def gaps(checks: list[CheckResult]) -> list[CheckResult]:
    return [each for each in checks if each.outcome in ("error", "blocked", "untested")]


def decide(checks: list[CheckResult], coverage: Coverage, leftovers: list[str]) -> tuple[Verdict, list[str]]:
    """The verdict, and the notes that must go with it."""
    notes, open_ = [], gaps(checks)
    covered = coverage.gpus_found > 0 and coverage.gpus_tested / coverage.gpus_found >= coverage.min_coverage
    if not coverage.gpus_found:
        notes.append("No GPU was found.")
    elif not coverage.probed:
        notes.append("The selected checks run nothing on a GPU.")
        covered = True
    elif coverage.min_coverage < 1:
        notes.append(f"expect.min_coverage accepts a run that tests {coverage.min_coverage * 100:g}% of the GPUs.")
        open_ = [each for each in open_ if not (covered and each.unavailable)]
    if any(each.outcome == "failed" for each in checks):
        return "fail", notes
    return ("pass" if covered and not open_ and not leftovers else "incomplete"), notes


def exit_code(result: RunResult) -> int:
    return INTERRUPTED if result.interrupted else {"pass": 0, "fail": 1, "incomplete": 5}[result.verdict]
