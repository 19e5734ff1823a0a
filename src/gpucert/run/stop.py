"""The request to stop, shared between the processes of a run."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from gpucert.outcomes import CouldNotAsk, Untested

LOOK_SECONDS = 0.05
"""Hundreds of threads ask all the time, and one look at the folder serves them for this long."""


@dataclass
class Stop:
    folder: Path
    deadline: float | None = None
    controller: int = field(default_factory=os.getpid)
    _next_look: float = 0

    def interrupt(self) -> None:
        (self.folder / "interrupted").touch()
        self._next_look = 0

    def abandon(self) -> None:
        (self.folder / "abandoned").touch()
        self._next_look = 0

    @property
    def interrupted(self) -> bool:
        orphaned = self.controller not in (os.getpid(), os.getppid())
        return orphaned or (self.folder / "interrupted").exists()

    def raise_if_requested(self) -> None:
        if time.monotonic() >= self._next_look:
            if self.interrupted:
                raise Untested("the run was interrupted")
            if (self.folder / "abandoned").exists():
                raise CouldNotAsk("the run could not renew its Lease, and so gave up its nodes")
            self._next_look = time.monotonic() + LOOK_SECONDS
        if self.deadline is not None and time.time() > self.deadline:
            raise Untested("limits.duration ran out")
