"""References from earlier runs, for a run on so few nodes that it has no peers of its own."""

import math
import statistics
from collections.abc import Iterator, Mapping

from gpucert.gate import noise
from gpucert.gate.judgement import LEAST_PEERS, Reference
from gpucert.gate.series import Series, comparable

Figures = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By node, series and GPU, the latest figure that the gate had nothing against. A node's own figure has no GPU."""


def references(series: list[Series], figures: Figures) -> Iterator[tuple[Series, Reference]]:
    for each in comparable(series):
        name, measured = str(each.key), {member.node for member in each.members}
        scores = {node: {gpu: each.score(x) for gpu, x in own.get(name, {}).items()} for node, own in figures.items()}
        everyone = [score for own in scores.values() for score in own.values()]
        if not everyone:
            continue
        guess = noise.expected(each)
        total, freedom = noise.spread([score - statistics.median_high(everyone) for score in everyone], guess)
        run = noise.between_runs(each.scores(), guess)
        others = [score for node, own in scores.items() if node not in measured for score in own.values()]
        if each.members[0].alike and len(others) >= LEAST_PEERS:
            variance = noise.MEDIAN_VARIANCE * total**2 / len(others)
            yield each, Reference("history", statistics.median_high(others), noise.Noise(total, run, freedom), variance)
        if known := [member for member in each.members if scores.get(member.node)]:
            # A card that has been replaced is held to what the node's others did.
            own = [scores[x.node].get(x.gpu_uuid or "", statistics.median(scores[x.node].values())) for x in known]
            spread = noise.Noise(math.sqrt(2) * total, run, freedom)
            yield Series(each.key, known), Reference("past", statistics.median(own), spread, 0, own)
