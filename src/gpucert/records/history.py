"""What the runs of a report folder amount to: when each GPU last passed, the last success, and the trends.

`history.json` saves reading every result again, and outlives the runs that are pruned. It takes in any run that it
does not know yet, in any order, so runs side by side need no lock and a lost file is rebuilt.
"""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from gpucert.common import files
from gpucert.common.errors import BadUsage
from gpucert.gate.past import Figures
from gpucert.gate.series import comparable, grouped, settled
from gpucert.model.outcomes import FINE
from gpucert.model.results import CheckResult, NodeGroup, RunResult, Verdict, cluster_name
from gpucert.records import node_verdicts, runs
from gpucert.records.node_verdicts import NodeVerdict

FILE = "history.json"
TREND_POINTS = 60
_FORGET_AFTER_SECONDS = 366 * 86400
_FIGURES_SECONDS, _POOLS_SECONDS = 90 * 86400, 30 * 86400
"""For how long a figure counts, and an empty pool is remembered."""

Trend = list[tuple[int, float]]
"""The median figure of each run, with its Unix time."""


class GpuPast(BaseModel):
    driver: str
    seen: int
    failed: int = 0
    """When it last failed a check that was not waived."""
    failures: dict[str, int] = {}
    """When it last failed each check, waived or not."""
    passed: dict[int, int] = {}
    """When it last passed each of the cluster's `check_sets`."""

    def last_failure(self, check: str, waived: Container[str] = ()) -> tuple[int, str]:
        """The time and the check of the last failure that counts against `check`."""
        counting = [(when, each) for each, when in self.failures.items() if each == check or each not in waived]
        return max([*counting, (self.failed, "")])


class NodePast(BaseModel):
    machine: str | None
    seen: int
    gpus: dict[str, GpuPast] = {}
    group: NodeGroup | None = None
    figures: dict[str, tuple[int, dict[str, float]]] = {}
    """By series: when the gate last had nothing against the node, and each GPU's figure then."""


class Fault(NamedTuple):
    node: str
    layer: str
    summary: str
    gpus: tuple[str, ...]


class Told(BaseModel):
    """What a receiver of `notify` knows."""

    verdict: Verdict
    faults: list[Fault]


class Past(BaseModel):
    """Of one cluster. Times are those at which runs started, in Unix seconds."""

    check_sets: list[frozenset[str]] = []
    """Each also holds the name of the run's profile."""
    nodes: dict[str, NodePast] = {}
    successes: dict[str, int] = {}
    """By profile and selection."""
    trends: dict[str, Trend] = {}
    told: dict[str, Told] = {}
    """By receiver, profile and selection."""

    def last_passed(self, gpu: GpuPast, check_or_profile: str, waived: Container[str] = ()) -> int | None:
        """A failure cancels every pass before it. While it is still `waived`, only those of its own check."""
        times = [when for number, when in gpu.passed.items() if check_or_profile in self.check_sets[number]]
        return max((each for each in times if each > gpu.last_failure(check_or_profile, waived)[0]), default=None)

    def node_ages(self, profile: str) -> dict[str, int]:
        """When the stalest GPU of each node last passed."""
        return {
            name: min((self.last_passed(gpu, profile) or 0 for gpu in node.gpus.values()), default=0)
            for name, node in self.nodes.items()
        }

    def figures(self, now: float) -> Figures:
        return {
            name: {series: own for series, (when, own) in node.figures.items() if now - when < _FIGURES_SECONDS}
            for name, node in self.nodes.items()
        }

    def groups(self, now: float) -> list[NodeGroup]:
        return list(dict.fromkeys(x.group for x in self.nodes.values() if x.group and now - x.seen < _POOLS_SECONDS))

    def last_success(self, run: RunResult) -> int | None:
        return self.successes.get(scope_of(run))

    def take_in(self, run: RunResult) -> None:
        when = int(run.started.timestamp())
        if run.verdict == "pass":
            self.successes[scope_of(run)] = max(when, self.last_success(run) or 0)
        for series in grouped(run.measurements):
            point = when, statistics.median(map(settled, series.members))
            self.trends[str(series.key)] = sorted({*self.trends.get(str(series.key), []), point})[-TREND_POINTS:]
        for each in node_verdicts.of(run):
            self.take_in_node(each, when, run.profile)
        self._take_in_figures(run, when)
        self.nodes = {name: each for name, each in self.nodes.items() if when - each.seen < _FORGET_AFTER_SECONDS}

    def _take_in_figures(self, run: RunResult, when: int) -> None:
        doubted = {p.node for x in run.comparisons for y in x.changes if y.kind != "improvement" for p in y.places}
        doubted -= {node for each in run.checks if each.suite == "gate" for node in each.waived_on}
        for series in comparable(grouped(each for each in run.measurements if not each.explained)):
            by_node: dict[str, dict[str, float]] = defaultdict(dict)
            for each in (each for each in series.members if each.node in self.nodes and each.node not in doubted):
                by_node[each.node][each.gpu_uuid or ""] = float(f"{settled(each):.5g}")
            for node, own in by_node.items():
                if when >= self.nodes[node].figures.get(str(series.key), (0, {}))[0]:
                    self.nodes[node].figures[str(series.key)] = when, own

    def take_in_node(self, verdict: NodeVerdict, when: int, profile: str) -> None:
        culprits = {check.id: check.gpus.keys() for check in verdict.checks if not check.node and check.gpus}
        node, entries = verdict.node, verdict.entries
        if culprits:
            entries = [each._replace(gpu=uuid) for each in entries for uuid in culprits.get(each.check, [each.gpu])]
        past = self.nodes.get(node.name)
        if past is None or (past.machine != node.machine and when >= past.seen):
            past = self.nodes[node.name] = NodePast(machine=node.machine, seen=when)
        if past.machine != node.machine:
            return
        past.seen, past.group = max(past.seen, when), node.group or past.group
        fine: dict[str | None, set[str]] = defaultdict(set)
        open_: dict[str | None, set[str]] = defaultdict(set)  # the cases of a user's test share its id
        for each in (each for each in entries if each.outcome):
            (fine if each.outcome in FINE else open_)[each.gpu].add(each.check)
        for gpu in node.gpus:
            known = past.gpus.get(gpu.uuid)
            if known is None or (known.driver != gpu.driver and when >= known.seen):
                known = past.gpus[gpu.uuid] = GpuPast(driver=gpu.driver, seen=when)
            known.seen = max(known.seen, when)
            if gpu.tested and known.driver == gpu.driver:
                passed = frozenset({profile, *(fine[None] - open_[None]), *fine[gpu.uuid]} - open_[gpu.uuid])
                if passed not in self.check_sets:
                    self.check_sets.append(passed)
                number = self.check_sets.index(passed)
                known.passed[number] = max(when, known.passed.get(number, 0))
        if node.gpus and len(node.gpus) >= node.gpus_found:  # whatever else was known has been taken out
            past.gpus = {uuid: each for uuid, each in past.gpus.items() if each.seen >= when}
        for failure in (each for each in entries if each.outcome == "failed"):
            for known in (known for uuid, known in past.gpus.items() if failure.gpu in (None, uuid)):
                known.failures[failure.check] = max(when, known.failures.get(failure.check, 0))
                known.failed = known.failed if failure.standing == "waived" else max(known.failed, when)


class History(BaseModel):
    history_version: Literal[1] = 1
    knows_figures: bool = False
    """A file without them takes its kept runs in again."""
    runs: list[str] = []
    clusters: dict[str, Past] = {}

    def of(self, server: str, simulated: bool) -> Past:
        return self.clusters.setdefault(cluster_name(server, simulated), Past())

    def take_in(self, name: str, run: RunResult) -> Past:
        past = self.of(run.server, run.simulated)
        past.take_in(run)
        self.runs = sorted({*self.runs, name})
        return past

    def save(self, report_dir: Path) -> None:
        files.replace(report_dir / FILE, self.model_dump_json())


def load(report_dir: Path) -> History:
    try:
        history = History.model_validate_json((report_dir / FILE).read_bytes())
    except (OSError, ValidationError):
        history = History()
    folders, known = runs.listed(report_dir), set(history.runs if history.knows_figures else ())
    history.knows_figures = True
    history.runs = [each.name for each in folders if each.name in known]
    for folder in (each for each in folders if each.name not in known):
        with contextlib.suppress(BadUsage):  # still running, killed, or damaged: it vouches for nothing
            history.take_in(folder.name, runs.load(folder))
    return history


def has_passed(check: CheckResult, uuid: str) -> bool:
    return check.outcome in FINE or (uuid in check.gpus and check.gpus[uuid].outcome in FINE)


def scope_of(run: RunResult) -> str:
    return f"{run.profile} {run.selected.model_dump_json(exclude_defaults=True)}"
