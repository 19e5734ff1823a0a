"""Progress while a run lasts. Probes in any of its processes append to one file, which the controller follows."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from gpucert.common.text import excerpt
from gpucert.model.results import CheckResult
from gpucert.probes.shard import ProbeRun
from gpucert.report.terminal import Screen

FILE = "progress.jsonl"
CHATTY_NODES = 12
FAULT_LINES = 20
QUIET_SECONDS = 30
"""Where there is no terminal to draw a bar on, a line says this often that the run goes on."""


def tell(scratch: Path, node: str, run: ProbeRun) -> None:
    outcome = run.problem.outcome if run.problem else "done"
    entry = [node, run.evidence.name, outcome, excerpt(str(run.problem or ""), 200), time.time() - run.evidence.start]
    _append(scratch, entry)


def say(scratch: Path, line: str) -> None:
    _append(scratch, [None, None, "note", line, 0])


def _append(scratch: Path, entry: Sequence[object]) -> None:
    """A full disk must not end a node's thread, for whose probes the checks would wait forever. No report needs it."""
    with contextlib.suppress(OSError), (scratch / FILE).open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")


def _entries(lines: list[str]) -> Iterator[Any]:
    for line in lines:
        with contextlib.suppress(ValueError):  # a full disk cut it short
            yield json.loads(line)


class Live:
    def __init__(self, screen: Screen, scratch: Path, nodes: int, checks: int) -> None:
        self._screen, self._chatty, self._total = screen, nodes <= CHATTY_NODES, checks
        self._failing: set[str | None] = set()
        self._done = 0
        columns = TextColumn("Checks"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self._bar = Progress(
            *columns,
            console=screen.console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not screen.console.is_terminal,
        )
        self._task = self._bar.add_task("", total=checks)
        self._bar.start()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, args=[scratch], daemon=True)
        self._thread.start()

    def check(self, check: CheckResult) -> None:
        self._done += 1
        self._total = max(self._total, self._done)  # the gate joins late
        self._bar.update(self._task, total=self._total, completed=self._done)
        if check.outcome == "failed":
            self._fault(check.node, check.id, check.message)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        if not self._bar.disable:
            self._bar.stop()

    def _fault(self, node: str | None, what: str, message: str) -> None:
        if node not in self._failing and len(self._failing) < FAULT_LINES:
            self._failing.add(node)
            self._screen.line(f"  {node or 'cluster'}  {what}  ", (f"failed: {excerpt(message, 200)}", "red"))

    def _follow(self, scratch: Path) -> None:
        spoke, pending, last = time.monotonic(), "", False
        with contextlib.suppress(OSError), (scratch / FILE).open("a+", encoding="utf-8") as file:
            file.seek(0)
            while not last:
                last = self._closed.wait(0.1)
                *lines, pending = (pending + file.read()).split("\n")
                for node, probe, outcome, message, seconds in _entries(lines):
                    if outcome == "failed":
                        self._fault(node, probe, message)
                    elif outcome == "note":
                        self._screen.line(message)
                    elif self._chatty and outcome == "done":
                        self._screen.line((f"  {node}  {probe}  {seconds:.1f} s", "dim"))
                        spoke = time.monotonic()
                if self._bar.disable and time.monotonic() - spoke > QUIET_SECONDS:
                    self._screen.line(f"  {self._done} of {self._total} checks done")
                    spoke = time.monotonic()
