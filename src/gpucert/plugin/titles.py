"""Naming a probe by the checks that it works for, which is what the manual knows."""

from collections import defaultdict
from collections.abc import Iterable

import pytest

from gpucert.plugin.collection import check_of, needs_of, node_of
from gpucert.probes.probe import PROBES

_GROUNDWORK = "driver"
"""For a probe that no selected check takes, and that others stand on."""


class ProbeTitles:
    def __init__(self) -> None:
        self._checks: dict[tuple[str | None, str], dict[str, None]] = defaultdict(dict)

    def add(self, items: Iterable[pytest.Item]) -> None:
        for item in items:
            if check := check_of(item):
                for name in filter(PROBES.__contains__, needs_of(item)):
                    self._checks[node_of(item), name][check.id] = None

    def __call__(self, node: str, probe: str) -> str:
        checks = list(self._checks.get((node, probe)) or self._checks.get((None, probe)) or [_GROUNDWORK])
        return ", ".join(checks if len(checks) <= 2 else dict.fromkeys(each.partition(".")[0] for each in checks))
