"""`expect.max_age`: accepting a busy GPU that passed recently."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from gpucert.jobs.history import GpuPast, Past, has_passed
from gpucert.results import BusyGpu, CheckResult, NodeResult


@dataclass(frozen=True)
class MaxAge:
    past: Past
    seconds: float
    now: float

    def apply(self, nodes: list[NodeResult], checks: list[CheckResult], withdrawn: Collection[str]) -> list[BusyGpu]:
        """Mark the checks that earlier passes stand in for. A cordoned node is not busy, and gets no credit."""
        by_name, open_ = {each.name: each for each in nodes}, defaultdict(list)
        for check in checks:
            if check.node and check.unavailable and not check.waived and check.node not in withdrawn:
                if check.stands_for:
                    check.recent = any(self._vouches(by_name[name], check.id) for name in check.stands_for)
                else:
                    open_[check.node].append(check)
        return [gpu for name, own in open_.items() for gpu in self._node(by_name[name], own)]

    def _known(self, node: NodeResult) -> dict[str, GpuPast]:
        past = self.past.nodes.get(node.name)
        return past.gpus if past and past.machine == node.machine else {}

    def _vouches(self, node: NodeResult, check: str) -> bool:
        return any(not self._overdue(node, gpu, check) for gpu in self._known(node).values())

    def _node(self, node: NodeResult, checks: list[CheckResult]) -> list[BusyGpu]:
        known, seen = self._known(node), {each.uuid for each in node.gpus}
        uuids = sorted(seen if len(seen) >= node.gpus_found else seen | known.keys())
        strangers = max(0, node.gpus_found - len(uuids))
        busy: list[BusyGpu] = []
        late: set[str] = set()
        for uuid in uuids:
            gpu, owed = known.get(uuid), [each.id for each in checks if not has_passed(each, uuid)]
            if not owed:
                continue
            reasons = {check: reason for check in owed if (reason := self._overdue(node, gpu, check))}
            late |= reasons.keys()
            oldest = min(self.past.last_passed(gpu, check) or 0 for check in owed) if gpu else 0
            last = datetime.fromtimestamp(oldest, UTC) if oldest else None
            busy.append(
                BusyGpu(node=node.name, uuid=uuid, last_passed=last, overdue=next(iter(reasons.values()), None))
            )
        for check in checks:
            check.recent = bool(uuids) and not strangers and check.id not in late
        return (
            busy + [BusyGpu(node=node.name, uuid=None, last_passed=None, overdue="no earlier run saw it")] * strangers
        )

    def _overdue(self, node: NodeResult, gpu: GpuPast | None, check: str) -> str | None:
        if gpu is None or (when := self.past.last_passed(gpu, check)) is None:
            return f"it has not passed {check}" + (" since it last failed" if gpu and gpu.failed else " before")
        if node.driver is None:
            return "no label or probe tells which driver it has now"
        if node.driver != gpu.driver:
            return f"it passed on driver {gpu.driver}, and has {node.driver} now"
        if not 0 <= self.now - when <= self.seconds:
            return f"it last passed {check} on {datetime.fromtimestamp(when, UTC):%Y-%m-%d %H:%M} UTC"
        return None


def accepted(nodes: list[NodeResult], busy: list[BusyGpu]) -> dict[str, int]:
    """How many of each node's untested GPUs count as covered."""
    fresh = defaultdict(set)
    for each in busy:
        if not each.overdue:
            fresh[each.node].add(each.uuid)
    return {
        node.name: min(
            len(fresh[node.name] - {gpu.uuid for gpu in node.gpus if gpu.tested}), node.gpus_found - node.gpus_tested
        )
        for node in nodes
    }
