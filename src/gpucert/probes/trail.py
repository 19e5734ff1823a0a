"""The evidence that a probe leaves: its steps, and the manifests, logs and events behind them."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpucert.results import Measurement, Sighting

_SECRET_NAME = re.compile("token|secret|password|credential|key", re.IGNORECASE)


@dataclass
class Step:
    title: str
    start: float
    stop: float = 0
    error: Exception | None = None


@dataclass
class Attachment:
    name: str
    content: object
    """Text, or data to be shown as YAML."""
    stored_as: str | None = None


@dataclass
class Trail:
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
        self.attachments.append(Attachment(name, _without_secrets(content)))


def _without_secrets(data: Any) -> Any:
    """A patch or a webhook may have put a credential into a pod's environment."""
    if isinstance(data, list):
        return [_without_secrets(each) for each in data]
    if not isinstance(data, dict):
        return data
    if "value" in data and _SECRET_NAME.search(str(data.get("name", ""))):
        return {**data, "value": "(hidden)"}
    return {key: _without_secrets(value) for key, value in data.items()}
