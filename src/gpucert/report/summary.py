"""`summary.html` and `summary.md` of a run."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from gpucert.model.outcomes import OUTCOMES
from gpucert.model.results import CheckResult, NodeResult, RunResult
from gpucert.records.history import Trend
from gpucert.report import charts, overview, pages, rails

SMALL_FLEET = 40
"""In a larger one, the nodes without a finding are folded away, and what passed has no evidence."""
SHOWN_EVIDENCE = 12
SIGNS = {
    "failed": "✕",
    "error": "!",
    "blocked": "⊘",
    "untested": "?",
    "waived": "W",
    "recent": "R",
    "warning": "△",
    "passed": "✓",
    "pooled": "=",
    "not_applicable": "·",
}
"""Worst first. No state is told by its colour alone."""
WORDS = {
    "error": "could not ask",
    "recent": "busy, passed recently",
    "pooled": "checked on a node of its pool",
    "not_applicable": "not applicable",
}
_RANK = {state: number for number, state in enumerate(SIGNS)}


@dataclass(frozen=True)
class Cell:
    node: str
    suite: str
    state: str
    checks: list[CheckResult]
    anchor: str | None

    @property
    def urgent(self) -> bool:
        """Its evidence is open from the start, unless it only repeats that of the nodes to blame."""
        bad = [each for each in self.checks if _RANK[state(each)] <= _RANK["error"]]
        return any(each.node or not each.blamed or self.node in each.blamed for each in bad)

    @property
    def fine(self) -> bool:
        return _RANK[self.state] >= _RANK["recent"]


@dataclass(frozen=True)
class Row:
    name: str
    node: NodeResult | None
    cells: dict[str, Cell]

    @property
    def rank(self) -> int:
        return min((_RANK[each.state] for each in self.cells.values() if not each.fine), default=len(_RANK))


def state(check: CheckResult) -> str:
    if check.waived or check.recent:
        return "waived" if check.waived else "recent"
    return "warning" if check.outcome == "passed" and check.warnings else check.outcome


def render(result: RunResult, trends: Mapping[str, Trend]) -> dict[str, str]:
    rows, small = _rows(result), len(result.nodes) <= SMALL_FLEET
    troubled = [each for each in rows if each.rank < len(_RANK)]
    cells = [cell for row in rows for cell in row.cells.values()]
    evidence = sorted((each for each in cells if each.anchor), key=lambda each: (not each.urgent, _RANK[each.state]))
    outcomes, states = Counter(each.outcome for each in result.checks), {each.state for each in cells}
    values = {
        "result": result,
        "tally": ", ".join(f"{outcomes[k]} {k.replace('_', ' ')}" for k in OUTCOMES if outcomes[k]) or "none",
        "headline": overview.headline(result),
        "cost": overview.cost(result),
        "notes": overview.notes(result),
        "sections": overview.sections(result),
        "suites": list(dict.fromkeys(each.suite for each in result.checks)),
        "rows": rows if small else troubled,
        "folded": [] if small else rows[len(troubled) :],
        "evidence": evidence,
        "shown": sum(each.urgent for each in evidence[:SHOWN_EVIDENCE]),
        "signs": SIGNS,
        "words": {each: WORDS.get(each, each) for each in SIGNS},
        "legend": [each for each in SIGNS if each in states],
        "state": state,
        "rails": rails.of(result),
        "charts": charts.of(result.measurements, result.comparisons, trends),
    }
    return {name: pages.render(name, **values) for name in ("summary.html", "summary.md")}


def _rows(result: RunResult) -> list[Row]:
    """Worst first. A check of the whole cluster also shows on the nodes that it blames."""
    checks: dict[str | None, dict[str, list[CheckResult]]] = defaultdict(lambda: defaultdict(list))
    pooled = defaultdict(set)
    for check in result.checks:
        checks[check.node][check.suite].append(check)
        for name in check.stands_for if check.outcome == "passed" else ():
            pooled[name].add(check.suite)
    nodes = {each.name: each for each in result.nodes}
    for check in (each for own in list(checks[None].values()) for each in own):
        for name in (each for each in check.blamed if each in nodes):
            own = {gpu.uuid: check.gpus[gpu.uuid] for gpu in nodes[name].gpus if gpu.uuid in check.gpus}
            update = {"gpus": own, "message": "" if own else check.message, "warnings": []}
            shown = [each for each in check.evidence if each.node == name]
            checks[name][check.suite].append(check.model_copy(update={**update, "evidence": shown, "logs": {}}))

    rows = []
    for number, node in enumerate([*result.nodes, None]):
        label = node.name if node else "whole cluster"
        cells = {suite: Cell(label, suite, "pooled", [], None) for suite in (pooled[label] if node else ())}
        for column, (suite, found) in enumerate(checks[node.name if node else None].items()):
            worst = min(map(state, found), key=_RANK.__getitem__)
            if len(nodes) > SMALL_FLEET:
                found = [each for each in found if _RANK[state(each)] < _RANK["passed"]]
            cells[suite] = Cell(label, suite, worst, found, f"e{number}-{column}" if found else None)
        if node or cells:
            rows.append(Row(label, node, cells))
    return sorted(rows, key=lambda row: (row.rank == len(_RANK), row.node is None, row.rank))
