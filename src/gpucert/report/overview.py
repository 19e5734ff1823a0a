"""What every report says around the causes."""

from collections import defaultdict
from collections.abc import Iterable

from gpucert.common.text import count, excerpt, some
from gpucert.model.results import CheckResult, RunResult


def notes(result: RunResult) -> list[str]:
    """What every report says first: the selection of a narrowed run, and then the run's own notes."""
    first = [f"This run covers only what was selected: {excerpt(str(result.selected))}"] if str(result.selected) else []
    if others := result.nodes_left_out:
        first.append(f"It leaves out the GPUs of {count(len(others), 'node')}: {some(others)}.")
    return first + result.notes


def sections(result: RunResult) -> dict[str, list[str]]:
    open_ = [each for each in result.checks if not (each.waived or each.recent)]
    pools = {e.node: e.stands_for for e in result.checks if len(e.stands_for) > 1 and e.outcome == "passed"}
    found = {
        "Could not ask": _grouped((each.message, each) for each in open_ if each.outcome == "error"),
        "Untested": _grouped((each.message, each) for each in open_ if each.outcome == "untested"),
        "Waived": _grouped((f"{each.outcome}: {each.message}", each) for each in result.checks if each.waived),
        "Warnings": _grouped((warning, each) for each in result.checks for warning in each.warnings),
        "Left behind": result.leftovers,
        "Checked once for a pool": [f"{node} stands for {some(names)}" for node, names in pools.items()],
    }
    return {title: lines for title, lines in found.items() if lines}


def _grouped(entries: Iterable[tuple[str, CheckResult]]) -> list[str]:
    groups = defaultdict(list)
    for message, check in entries:
        groups[message].append(check)
    lines = []
    for message, checks in groups.items():
        nodes = some(dict.fromkeys(each.node or "cluster" for each in checks), 4)
        lines.append(f"{nodes}: {excerpt(message, 300)} ({some(dict.fromkeys(each.id for each in checks), 2)})")
    return lines
