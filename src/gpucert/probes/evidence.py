"""The evidence that a probe leaves: its steps, and the manifests, logs and events behind them."""

import contextlib
import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpucert import scrub
from gpucert.model.results import Measurement, Sighting


@dataclass
class Step:
    title: str
    start: float
    stop: float = 0
    error: Exception | None = None


class Attachment:
    def __init__(self, name: str, content: object, stored_as: str | None = None) -> None:
        self.name, self._given, self.stored_as = name, content, stored_as

    @functools.cached_property
    def content(self) -> object:
        """Text, or data to be shown as YAML. It is scrubbed when asked for, which on a large fleet few are."""
        return scrub.attachment(self._given)


@dataclass
class Evidence:
    name: str
    steps: list[Step] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    sighting: Sighting | None = None
    measurements: list[Measurement] = field(default_factory=list)
    start: float = field(default_factory=time.time)
    stop: float = 0

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[None]:
        self.steps.append(step := Step(title, time.time()))
        try:
            yield
        except Exception as error:
            step.error = error
            raise
        finally:
            step.stop = time.time()

    def attach(self, name: str, content: object) -> None:
        self.attachments.append(Attachment(name, content))
