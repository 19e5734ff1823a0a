"""Measurements that may be compared, and their figures.

A *figure* sums up the samples of one probe run. A *score* is its logarithm, signed so that higher is better: the
difference of two scores is then a relative change, for a time as for a throughput.
"""

import functools
import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpucert.model.results import Measurement, Place

_LEAST = 1e-12
"""Stands in for zero, which has no logarithm."""
_ENOUGH = 256


class Key(NamedTuple):
    metric: str
    gpu_model: str
    settings: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, metric: str, gpu_model: str, settings: Mapping[str, str]) -> "Key":
        return cls(metric, gpu_model, tuple(sorted(settings.items())))

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.settings)
        return f"{self.metric} on {self.gpu_model}" + (f" ({settings})" if settings else "")


def figure(samples: Sequence[float]) -> float:
    """The mean of the middle half, so that a slow first sample does not count."""
    cut = (len(samples) + 1) // 4
    return math.fsum(sorted(samples)[cut : len(samples) - cut]) / (len(samples) - 2 * cut)


def figures(measurement: Measurement) -> list[float]:
    return [figure(each) for each in (measurement.samples, *measurement.retests)]


def settled(measurement: Measurement) -> float:
    """The one figure that reports show."""
    return statistics.median(figures(measurement))


def place(measurement: Measurement) -> Place:
    return Place(node=measurement.node, gpu_uuid=measurement.gpu_uuid)


def identities(measurements: Iterable[Measurement]) -> dict[tuple[object, ...], Measurement]:
    """Each under what finds it again in another run. The MIG devices of one card differ only in their order."""
    seen: Counter[tuple[object, ...]] = Counter()
    found: dict[tuple[object, ...], Measurement] = {}
    for each in measurements:
        name = (Key.of(each.metric, each.gpu_model, each.settings), each.gpu_uuid or each.node)
        seen[name] += 1
        found[(*name, seen[name])] = each
    return found


@dataclass(frozen=True)
class Series:
    key: Key
    members: list[Measurement]
    _scores: dict[int, list[float]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def unit(self) -> str:
        return self.members[0].unit

    @functools.cached_property
    def higher_is_better(self) -> bool:
        return self.members[0].higher_is_better

    def score(self, value: float) -> float:
        return math.log(max(value, _LEAST)) * (1 if self.higher_is_better else -1)

    def value(self, score: float) -> float:
        return math.exp(min(700, score if self.higher_is_better else -score))

    def scores(self) -> list[list[float]]:
        """For each member, a score for every time that it was measured."""
        for number, each in enumerate(self.members):  # the gate asks again after each round, and few have changed
            if len(self._scores.get(number, ())) != 1 + len(each.retests):
                self._scores[number] = [self.score(value) for value in figures(each)]
        return list(self._scores.values())

    @functools.cached_property
    def usual_step(self) -> float | None:
        """The median change of score from one sample to the next, after the first."""
        runs = (map(self.score, each.samples[1:_ENOUGH]) for each in self.members[:_ENOUGH])
        steps = [abs(a - b) for each in runs for a, b in itertools.pairwise(each)]
        return statistics.median(steps) if steps else None


def grouped(measurements: Iterable[Measurement]) -> list[Series]:
    groups = defaultdict(list)
    for each in measurements:
        groups[Key.of(each.metric, each.gpu_model, each.settings)].append(each)
    return [Series(key, groups[key]) for key in sorted(groups)]


def comparable(series: Iterable[Series]) -> list[Series]:
    """Only a threshold judges a ratio, which falls when the slower of its two metrics improves; or a temperature."""
    return [each for each in series if each.unit not in ("x", "°C")]


def with_peers(series: Iterable[Series]) -> list[Series]:
    """Those whose members may be held against each other."""
    return [each for each in comparable(series) if each.members[0].alike]
