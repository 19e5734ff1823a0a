"""Measuring the gate's suspects again."""

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from gpucert.common.text import count, excerpt, some
from gpucert.model.results import Measurement
from gpucert.probes.probe import in_order
from gpucert.probes.shard import Shard
from gpucert.report import live
from gpucert.run.plan import Plan


class Retest:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.problems: list[str] = []

    def __call__(self, wanted: Collection[tuple[str, str]], attempt: int) -> list[Measurement]:
        probes = defaultdict(list)
        for node, probe in wanted:
            probes[node].append(probe)
        live.say(self._plan.scratch, f"Measuring again on {count(len(probes), 'node')}: {some(probes, 4)}")
        shard = Shard(
            replace(self._plan, attempt=attempt, workers=0),
            {node: in_order(names) for node, names in probes.items()},
            functools.partial(live.tell, self._plan.scratch),
        )
        found = []
        try:
            for node, names in probes.items():
                for name in names:
                    run = shard.result(node, name)
                    found += run.evidence.measurements
                    if run.problem:
                        self.problems.append(f"{name} on {node}: {excerpt(str(run.problem), 200)}")
                shard.forget(node)
        finally:
            shard.close()
        return found
