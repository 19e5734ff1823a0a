"""Holding a series against a reference: which GPUs moved, and which must be measured again to tell."""

import math
import statistics
from dataclasses import dataclass, field

from gpucert.config.verdict import Gate
from gpucert.gate import noise
from gpucert.gate.noise import Noise
from gpucert.gate.series import Series, place
from gpucert.model.results import Against, Change, Comparison, Measurement

LEAST_PEERS = 4
_SUSPICIOUS = 1.8
"""In standard errors. Low, since a suspect costs only one more probe."""
_NEARLY = 0.8
"""Of a tolerance: noise may have made a real loss look this much smaller."""


@dataclass(frozen=True)
class Reference:
    against: Against
    score: float
    noise: Noise
    variance: float
    """Of `score` itself."""
    own: list[float] | None = None
    """A score for each member, where each is held against its own past."""


@dataclass
class Judgement:
    comparison: Comparison
    suspects: list[Measurement] = field(default_factory=list)


def of_peers(series: Series) -> Reference | None:
    if len({each.gpu_uuid or each.node for each in series.members}) < LEAST_PEERS:
        return None
    scores, guess = series.scores(), noise.expected(series)
    middle = statistics.median_high(each[0] for each in scores)  # of two nodes, the faster sets the pace
    total, freedom = noise.spread([each[0] - middle for each in scores], guess)
    found = Noise(total, noise.between_runs(scores, guess), freedom)
    return Reference("peers", middle, found, noise.MEDIAN_VARIANCE * total**2 / len(scores))


@dataclass(frozen=True)
class Judge:
    series: Series
    reference: Reference
    gate: Gate
    figures: int
    groups: int
    """How many figures and series are held against this kind of reference in all."""

    def judge(self, *, last: bool) -> Judgement:
        """Unless this is the `last` look, a loss that more figures could settle is only a suspect."""
        series, reference, key = self.series, self.reference, self.series.key
        own = reference.own or [reference.score] * len(series.members)
        losses = [[due - score for score in scores] for due, scores in zip(own, series.scores(), strict=True)]
        result = Judgement(
            Comparison(
                metric=key.metric,
                gpu_model=key.gpu_model,
                settings=dict(key.settings),
                unit=series.unit,
                against=reference.against,
                reference=series.value(reference.score),
                limit=series.value(reference.score - self._limit(1 + self.gate.retests)),
            )
        )
        shift = 0.0 if reference.against in ("peers", "history", "past") else self._fleet(result, losses, last)
        tolerance = self._as_score(self.gate.gpu_tolerance)
        for member, due, each in zip(series.members, own, losses, strict=True):
            # Where the whole fleet moved, only a GPU that moved further gets a line of its own.
            if not shift or statistics.median(each) - shift > self._limit(len(each)):
                self._one(result, member, due, each, tolerance, last)
        return result

    @property
    def _retested(self) -> bool:
        """Two finished runs are compared as they are."""
        return self.reference.against != "before"

    def _as_score(self, tolerance: float) -> float:
        return -math.log1p(-tolerance) if self.series.higher_is_better else math.log1p(tolerance)

    def _error(self, times: int) -> float:
        return math.sqrt(self.reference.noise.variance(times) + self.reference.variance)

    def _limit(self, times: int) -> float:
        certain = noise.critical(self.figures, self.reference.noise.freedom) * self._error(times)
        return max(self._as_score(self.gate.gpu_tolerance), certain)

    def _one(
        self, result: Judgement, member: Measurement, due: float, losses: list[float], tolerance: float, last: bool
    ) -> None:
        if max(map(abs, losses)) <= _NEARLY * tolerance:
            return
        times, loss = len(losses), statistics.median_low(losses)

        def found(kind: str) -> None:
            result.comparison.changes.append(self._change(kind, [member], due, loss, self._error(times), times))

        suspect = max(loss, statistics.fmean(losses)) > max(_NEARLY * tolerance, _SUSPICIOUS * self._error(times))
        confirmed = times > 1 or not self._retested
        if confirmed and (loss > self._limit(times) if last else min(losses) > self._limit(1)):
            found("regression")
        elif suspect and not last:
            result.suspects.append(member)
        elif suspect and not confirmed:
            found("unconfirmed")
        elif suspect and self._retested and loss > tolerance:
            found("doubt")
        elif self.reference.against != "peers" and -statistics.median_high(losses) > self._limit(times):
            found("improvement")

    def _fleet(self, result: Judgement, losses: list[list[float]], last: bool) -> float:
        """Judge the median GPU, and return its loss if that counts."""
        spread, members = self.reference.noise, self.series.members
        means = [statistics.fmean(each) for each in losses]
        loss, times = statistics.median_low(means), statistics.median_high(map(len, losses))
        error = math.sqrt(
            min(len(means), noise.MEDIAN_VARIANCE) * spread.total**2 / len(means)
            + spread.fleet**2
            + self.reference.variance
        )
        tolerance = self._as_score(self.gate.fleet_tolerance)
        limit = max(tolerance, noise.critical(self.groups, spread.freedom) * error)
        if self._retested and times == 1 and loss > max(_NEARLY * tolerance, _SUSPICIOUS * error):
            if not last:
                result.suspects += members
                return loss
            kind = "unconfirmed"
        elif loss > limit:
            kind = "regression"
        elif -statistics.median_high(means) > limit:
            kind = "improvement"
        else:
            return 0
        moved = [member for member, own in zip(members, means, strict=True) if own * loss > 0]
        result.comparison.changes.append(self._change(kind, moved, self.reference.score, loss, error, times))
        return loss

    def _change(self, kind: str, who: list[Measurement], due: float, loss: float, error: float, times: int) -> Change:
        return Change.model_validate(
            {
                "kind": kind,
                "places": [place(each) for each in who],
                "value": self.series.value(due - loss),
                "reference": self.series.value(due),
                "uncertainty": noise.critical(1, self.reference.noise.freedom, 0.025) * error,
                "times_measured": times,
            }
        )


def judge_all(pairs: list[tuple[Series, Reference]], gate: Gate, *, last: bool) -> list[Judgement]:
    figures = sum(len(series.members) for series, _ in pairs)
    return [Judge(series, reference, gate, figures, len(pairs)).judge(last=last) for series, reference in pairs]
