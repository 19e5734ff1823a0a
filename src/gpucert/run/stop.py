"""The request to stop, shared between the processes of a run."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from gpucert.outcomes import CouldNotAsk, Untested


@dataclass(frozen=True)
class Stop:
    folder: Path
    deadline: float | None = None
    controller: int = field(default_factory=os.getpid)

    def interrupt(self) -> None:
        (self.folder / "interrupted").touch()

    def abandon(self) -> None:
        (self.folder / "abandoned").touch()

    @property
    def interrupted(self) -> bool:
        orphaned = self.controller not in (os.getpid(), os.getppid())
        return orphaned or (self.folder / "interrupted").exists()

    def raise_if_requested(self) -> None:
        if self.interrupted:
            raise Untested("the run was interrupted")
        if (self.folder / "abandoned").exists():
            raise CouldNotAsk("the run could not renew its Lease, and so gave up its nodes")
        if self.deadline is not None and time.time() > self.deadline:
            raise Untested("limits.duration ran out")
