"""Waivers: known faults that leave the verdict alone until they expire."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime

from gpucert.config.jobs import JobSettings, Waiver
from gpucert.outcomes import FINE
from gpucert.results import CheckResult, Suspicion, WaiverUse


def today() -> date:
    return datetime.now(UTC).date()


def in_force(settings: JobSettings, check: str, node: str) -> bool:
    return any(each.covers(check, node) for each in settings.waivers_on(today()))


class Waivers:
    def __init__(self, settings: JobSettings, day: date) -> None:
        self._all, self._valid, self._day = settings.waivers, settings.waivers_on(day), day
        self._uses: Counter[int] = Counter()

    def apply(self, check: CheckResult, suspicions: list[Suspicion]) -> list[Suspicion]:
        """Mark the check if it is waived on every node concerned, and return the suspicions that still count."""
        if not self._valid or check.outcome in FINE:
            return suspicions
        nodes: list[str | None] = [*check.blamed] or [check.node]
        used = {node: waiver for node in nodes if (waiver := self._covering(check.id, node))}
        self._uses.update({id(each) for each in used.values()})
        check.waived = len(used) == len(nodes)
        return [each for each in suspicions if not check.waived and each.node not in used]

    def _covering(self, check: str, node: str | None) -> Waiver | None:
        return next((each for each in self._valid if each.covers(check, node)), None)

    def uses(self) -> list[WaiverUse]:
        return [
            WaiverUse(**dict(each), expired=each.expires < self._day, checks_waived=self._uses[id(each)])
            for each in self._all
        ]


def excused_nodes(checks: Iterable[CheckResult]) -> set[str | None]:
    """Where waivers account for everything that did not pass, and so for the GPUs that were not tested."""
    open_ = [each for each in checks if each.outcome not in FINE]
    return {each.node for each in open_ if each.waived} - {each.node for each in open_ if not each.waived}
