"""The gate: judge, measure the suspects again, and judge once more."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from gpucert.config.verdict import VerdictSettings
from gpucert.gate import judgement, past, thresholds
from gpucert.gate.baseline import Baseline
from gpucert.gate.judgement import Judgement
from gpucert.gate.past import Figures
from gpucert.gate.series import Series, grouped, identities, with_peers
from gpucert.model.results import AT_ONCE, Against, Comparison, Measurement

Again = Callable[[Collection[tuple[str, str]], int], list[Measurement]]
"""Runs these (node, probe) pairs for the nth time, and returns whatever they measured."""


@dataclass(frozen=True)
class Gated:
    series: list[Series]
    comparisons: list[Comparison]

    def against(self, kind: Against) -> list[Comparison]:
        return [each for each in self.comparisons if each.against == kind]


def gate(
    measurements: list[Measurement],
    baseline: Baseline | None,
    settings: VerdictSettings,
    again: Again,
    figures: Figures | None = None,
) -> Gated:
    """Adds what `again` measures to the `retests` of the measurements.

    A figure that was taken beside the node's other GPUs is no evidence against one: that of the GPU alone replaces it.
    """
    series, figures = grouped(measurements), figures or {}
    known = identities(measurements)
    hopeless: set[tuple[str, str]] = set()
    crowded = any(AT_ONCE in each.context for each in measurements)
    for attempt in range(1, settings.gate.retests + crowded + 1):
        judgements = _judged(series, baseline, figures, settings, last=False)
        wanted = {(suspect.node, suspect.probe) for each in judgements for suspect in each.suspects} - hopeless
        if not wanted:
            break
        fresh = again(sorted(wanted), attempt)
        hopeless |= wanted - {(each.node, each.probe) for each in fresh}
        for name, each in identities(fresh).items():
            if name in known and AT_ONCE in known[name].context:
                known[name].samples, known[name].context = each.samples, each.context
            elif name in known:
                known[name].retests.append(each.samples)
        series = grouped(measurements) if crowded else series
    return Gated(series, [each.comparison for each in _judged(series, baseline, figures, settings, last=True)])


def _judged(
    series: list[Series], baseline: Baseline | None, figures: Figures, settings: VerdictSettings, last: bool
) -> Iterator[Judgement]:
    for each in series:
        for rule in settings.thresholds:
            if thresholds.applies(rule, each):
                yield from thresholds.judge(rule, each, last=last)
    entries = {each.key: each for each in (baseline.entries if baseline else [])}
    accepted = [(each, entries[each.key].reference(each)) for each in series if each.key in entries]
    yield from judgement.judge_all(accepted, settings.gate, last=last)
    if settings.gate.peers:
        peers = [(each, reference) for each in with_peers(series) if (reference := judgement.of_peers(each))]
        yield from judgement.judge_all(peers, settings.gate, last=last)
    yield from judgement.judge_all(list(past.references(series, figures)), settings.gate, last=last)
