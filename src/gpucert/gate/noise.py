"""How much figures vary, and how large a difference must be to stand out from that."""

import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpucert.gate.series import Series

FALSE_ALARMS = 0.002
"""The chance that one kind of comparison fails a healthy run, however many figures it compares."""
MEDIAN_VARIANCE = math.pi / 2
"""Of a median, relative to that of a mean."""

PRIOR_WEIGHT = 8
_LEAST_NOISE = 0.01
_UNKNOWN_NOISE = 0.015
_OUTLIER = 3.5
_MAD_TO_SIGMA = 1.4826
_LASTING_SHARE = 0.15


@dataclass(frozen=True)
class Noise:
    """Standard deviations of scores."""

    total: float
    """Of one figure about the typical one."""
    run: float | None
    """The part of it that is new each time a GPU is measured. None until some GPU was measured twice."""
    freedom: int
    """The degrees of freedom behind `total`."""
    fleet: float = 0
    """Of what moves all GPUs together from one run to the next."""

    def variance(self, times: int) -> float:
        """Of the median of a GPU's figures. What sets a card apart does not average out, and is never taken as none."""
        total = self.total**2
        lasting = max(total - (self.run or 0) ** 2, _LASTING_SHARE * total)
        return lasting + (total - lasting) * min(1, MEDIAN_VARIANCE / times) + self.fleet**2


def expected(series: Series) -> float:
    """A first guess at the spread between figures: that between the samples within one."""
    step = series.usual_step
    return _UNKNOWN_NOISE if step is None else max(_LEAST_NOISE, _MAD_TO_SIGMA * step / math.sqrt(2))


def spread(deviations: Sequence[float], guess: float) -> tuple[float, int]:
    """A standard deviation and its degrees of freedom. Outliers are left out, and the guess steadies a small sample."""
    bound = _OUTLIER * max(guess, _MAD_TO_SIGMA * statistics.median_low(map(abs, deviations)))
    kept = [each for each in deviations if abs(each) <= bound]
    freedom = PRIOR_WEIGHT + len(kept) - 1
    return math.sqrt((PRIOR_WEIGHT * guess**2 + sum(each**2 for each in kept)) / freedom), freedom


def between_runs(histories: Iterable[Sequence[float]], guess: float) -> float | None:
    """From each GPU's successive scores."""
    steps = [(b - a) / math.sqrt(2) for each in histories for a, b in itertools.pairwise(each)]
    return spread(steps, guess)[0] if steps else None


@functools.cache
def critical(comparisons: int, freedom: int, chance: float = FALSE_ALARMS) -> float:
    """In standard errors: Student's t with Bonferroni's correction, which holds for correlated metrics too."""
    from scipy.special import stdtrit  # slow to import, and most runs measure nothing

    return float(-stdtrit(freedom, chance / comparisons))
