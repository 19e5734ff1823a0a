"""The request to stop, shared between the processes of a run."""

import contextlib
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from gpucert.model.outcomes import CouldNotAsk, Untested

LOOK_SECONDS = 0.05
"""Hundreds of threads ask all the time, and one look at the folder serves them for this long."""


@dataclass
class Stop:
    folder: Path
    deadline: float | None = None
    controller: int = field(default_factory=os.getpid)
    _next_look: float = 0
    _requests: set[str] = field(default_factory=set)
    """This process heeds its own, whatever has become of the folder."""

    def __post_init__(self) -> None:
        for name in ("interrupted", "abandoned"):  # a full disk would refuse a new file, but not a new name
            with contextlib.suppress(OSError):
                (self.folder / f"not-{name}").touch()

    def interrupt(self) -> None:
        self._request("interrupted")

    def abandon(self) -> None:
        self._request("abandoned")

    def _request(self, name: str) -> None:
        self._requests = self._requests | {name}
        with contextlib.suppress(OSError):
            (self.folder / f"not-{name}").rename(self.folder / name)
        self._next_look = 0

    def _requested(self, name: str) -> bool:
        return name in self._requests or (self.folder / name).exists()

    @property
    def interrupted(self) -> bool:
        orphaned = self.controller not in (os.getpid(), os.getppid())
        return orphaned or self._requested("interrupted")

    def raise_if_requested(self) -> None:
        if time.monotonic() >= self._next_look:
            if self.interrupted:
                raise Untested("the run was interrupted")
            if self._requested("abandoned"):
                raise CouldNotAsk("the run could not renew its Lease, and so gave up its nodes")
            self._next_look = time.monotonic() + LOOK_SECONDS
        if self.deadline is not None and time.time() > self.deadline:
            raise Untested("limits.duration ran out")
