"""The last screen of a run."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.text import Text

from gpucert.outcomes import OUTCOMES
from gpucert.results import CheckResult, RunResult
from gpucert.text import count, excerpt, printable, some

MOST = 5
"""Lines or entries of one kind. `result.json` has them all."""

_STYLES = {"pass": "bold white on green", "fail": "bold white on red", "incomplete": "bold black on yellow"}


class Screen:
    """Prints text as text: nothing in it is read as markup or as a control sequence."""

    def __init__(self, file: TextIO | None = None) -> None:
        self.console = Console(file=file, highlight=False, soft_wrap=True)

    def line(self, *parts: str | tuple[str, str]) -> None:
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        self.console.print(Text.assemble(*((printable(text), style) for text, style in styled)))


def show(screen: Screen, result: RunResult, folder: Path) -> None:
    coverage, outcomes = result.coverage, Counter(each.outcome for each in result.checks)
    word = "INTERRUPTED" if result.interrupted else result.verdict.upper()
    screen.line()
    screen.line(
        (f" {word} ", _STYLES[result.verdict]),
        (f" {coverage.gpus_tested} of {coverage.gpus_found} GPUs tested", "bold"),
        f" on {count(len(result.nodes), 'node')} in {result.seconds:.0f} s",
    )
    screen.line(
        "Checks: " + (", ".join(f"{outcomes[k]} {k.replace('_', ' ')}" for k in OUTCOMES if outcomes[k]) or "none")
    )
    for note in result.notes:
        screen.line((note, "yellow"))

    for cause in result.causes:
        screen.line()
        screen.line((f"[{cause.layer}] ", "bold red"), (cause.summary, "bold"))
        screen.line(f"  Nodes:    {some(cause.nodes) or 'the cluster as a whole'}")
        for evidence in cause.evidence[: 3 if len(result.causes) < 4 or cause.gpus else 1]:
            screen.line(f"  Evidence: {excerpt(evidence, 300)}")
        screen.line("  Next:     ", (cause.next_step, "cyan"))

    for outcome, title in (("error", "Could not ask"), ("untested", "Untested")):
        _grouped(screen, title, ((each.message, each) for each in result.checks if each.outcome == outcome))
    _grouped(screen, "Warnings", ((warning, each) for each in result.checks for warning in each.warnings))
    _section(screen, "Left behind", result.leftovers)
    pools = {
        each.node: each.stands_for for each in result.checks if len(each.stands_for) > 1 and each.outcome == "passed"
    }
    _section(screen, "Checked once for a pool", [f"{node} stands for {some(names)}" for node, names in pools.items()])
    screen.line()
    screen.line(f"Report: {folder}")


def _grouped(screen: Screen, title: str, entries: Iterable[tuple[str, CheckResult]]) -> None:
    groups = defaultdict(list)
    for message, check in entries:
        groups[message].append(check)
    lines = []
    for message, checks in groups.items():
        nodes = some(dict.fromkeys(each.node or "cluster" for each in checks), 4)
        lines.append(f"{nodes}: {excerpt(message, 300)} ({some(dict.fromkeys(each.id for each in checks), 2)})")
    _section(screen, title, lines)


def _section(screen: Screen, title: str, lines: list[str]) -> None:
    if lines:
        screen.line()
        screen.line((title, "bold yellow"))
        for line in lines[:MOST]:
            screen.line(f"  {line}")
        if len(lines) > MOST:
            screen.line(f"  and {len(lines) - MOST} more in result.json")
