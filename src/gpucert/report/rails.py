"""The fabric at a glance: a row for each node, under its switch, and a column for each rail."""

from collections import defaultdict
from dataclasses import dataclass, field

from gpucert.common.text import natural
from gpucert.gate import wording
from gpucert.gate.series import settled
from gpucert.model.results import BUS_BANDWIDTH, RAIL_BANDWIDTH, RunResult

ALL = "all"
MOST_ROWS = 64
"""Beyond this, the switches with nothing wrong under them are folded away."""


@dataclass(frozen=True)
class Cell:
    text: str
    nic: str = ""
    state: str = "passed"


@dataclass
class Row:
    node: str
    switch: str = ""
    cells: dict[str, Cell] = field(default_factory=dict)
    state: str = "passed"
    remark: str = ""


@dataclass(frozen=True)
class Rails:
    columns: list[str]
    shown: list[Row]
    folded: list[Row]


def of(result: RunResult) -> Rails | None:
    rows: dict[str, Row] = {}
    slow = {
        (each.metric, place.node, place.gpu_uuid)
        for each in result.comparisons
        for change in each.changes
        for place in change.places
        if change.kind == "regression"
    }
    for each in (each for each in result.measurements if each.metric in (RAIL_BANDWIDTH, BUS_BANDWIDTH)):
        row = rows.setdefault(each.node, Row(each.node, each.context.get("switch", "").partition("=")[2]))
        bad = each.explained or (each.metric, each.node, each.gpu_uuid) in slow
        cell = Cell(
            wording.number(float(f"{settled(each):.3g}")), each.context.get("nic", ""), "failed" if bad else "passed"
        )
        row.cells[each.context.get("rail", ALL)] = cell
    if not rows:
        return None
    devices = defaultdict(list)
    for node, _, device in (each.partition("/") for cause in result.causes for each in cause.devices):
        devices[node].append(device)
    for check in (each for each in result.checks if each.suite == "fabric"):
        for node in check.blamed:
            row = rows.setdefault(node, Row(node))
            row.state, row.remark = "failed", " ".join([check.id, *dict.fromkeys(devices[node])])
        if check.node and check.outcome not in ("passed", "not_applicable"):
            row = rows.setdefault(check.node, Row(check.node))
            if row.state == "passed":
                row.state, row.remark = check.outcome, check.message
    for row in rows.values():
        row.cells |= {k: Cell(x.text, x.nic, "failed") for k, x in row.cells.items() if x.nic in devices[row.node]}
    ordered = sorted(rows.values(), key=lambda row: (natural(row.switch), natural(row.node)))
    troubled = {
        x.switch or x.node for x in ordered if x.state != "passed" or any(c.state != "passed" for c in x.cells.values())
    }
    shown = [each for each in ordered if len(ordered) <= MOST_ROWS or (each.switch or each.node) in troubled]
    rails = sorted({key for row in ordered for key in row.cells} - {ALL}, key=natural)
    names = {each.node for each in shown}
    return Rails([*rails, ALL], shown, [each for each in ordered if each.node not in names])
