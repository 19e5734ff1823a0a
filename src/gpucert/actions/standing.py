"""What a run has to say about the failures that are remembered on a node."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpucert.gate.series import grouped
from gpucert.inventory.marks import Failures
from gpucert.model.outcomes import FINE
from gpucert.model.results import Against, CheckResult, Comparison, Measurement
from gpucert.records.node_verdicts import NodeVerdict

_GATE = "gate"


def _slow(against: Against, metric: str) -> str:
    """A gate's failure is remembered by its metric. Peers of the same run and of earlier ones ask the same."""
    return f"{_GATE}.{'peers' if against in ('history', 'past') else against} of {metric}"


@dataclass
class OfCluster:
    """What the checks of the whole cluster found."""

    passed: set[str] = field(default_factory=set)
    slow: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    fast_enough: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Both by node."""

    @classmethod
    def of(
        cls, checks: Iterable[CheckResult], measurements: list[Measurement], comparisons: list[Comparison]
    ) -> "OfCluster":
        found = cls({each.id for each in checks if not each.node and each.outcome == "passed"})
        measured_on = {(*series.key,): {each.node for each in series.members} for series in grouped(measurements)}
        for each in comparisons:
            name = _slow(each.against, each.metric)
            nodes = measured_on[each.metric, each.gpu_model, tuple(sorted(each.settings.items()))]
            doubted = {place.node: x.kind for x in each.changes if x.kind != "improvement" for place in x.places}
            for node in (node for node, kind in doubted.items() if kind == "regression"):
                found.slow[node].add(name)
            for node in nodes - doubted.keys() if each.against != "peers" or len(nodes) > 1 else ():
                found.fast_enough[node].add(name)
        return found


def failed_now(verdict: NodeVerdict, cluster: OfCluster) -> Failures:
    found: dict[str, list[str]] = {}
    for each in (each for each in verdict.entries if each.standing == "failed"):
        if each.check.startswith(f"{_GATE}."):
            found |= {name: [] for name in cluster.slow[verdict.node.name] or [each.check]}
        else:
            found.setdefault(each.check, []).extend(filter(None, [each.gpu]))
    return found


def outstanding(remembered: Failures, verdict: NodeVerdict, cluster: OfCluster) -> Failures:
    """Those of this run, and the earlier ones that have not passed again."""
    found = {check: gpus for check, gpus in remembered.items() if not _passes_again(check, gpus, verdict, cluster)}
    for check, gpus in failed_now(verdict, cluster).items():
        found[check] = sorted({*found.get(check, []), *gpus})
    return found


def _passes_again(check: str, gpus: list[str], verdict: NodeVerdict, cluster: OfCluster) -> bool:
    """On this very node and these very GPUs, unless those have been replaced."""
    node = verdict.node
    if not (own := [each for each in verdict.entries if each.check == check and each.outcome]):
        return verdict.verdict == "pass" and verdict.probed and check in cluster.passed | cluster.fast_enough[node.name]
    passed = {each.gpu for each in own if each.outcome == "passed"} - {x.gpu for x in own if x.outcome not in FINE}
    if gpus and passed >= set(gpus):
        return True
    seen = {each.uuid for each in node.gpus} | {each.uuid for each in node.observed if not each.vanished}
    accounted = None in passed or not gpus or (len(seen) >= node.gpus_found and not seen & set(gpus) - passed)
    return bool(passed) and all(each.outcome in FINE for each in own) and accounted
