"""`dcgmi diag -j`, of DCGM 4."""

import json
from dataclasses import dataclass
from typing import Any

from gpucert.parsers import Unreadable

PERSISTENCE_MODE = 29
_STATUSES = ("Fail", "Skip", "Not Run", "Warn", "Pass")
"""Worst first."""


@dataclass(frozen=True)
class Complaint:
    error_id: int | None
    text: str


@dataclass(frozen=True)
class DiagTest:
    name: str
    status: str
    complaints: list[Complaint]

    @property
    def only_persistence_mode(self) -> bool:
        return {each.error_id for each in self.complaints} == {PERSISTENCE_MODE}

    def __str__(self) -> str:
        return "; ".join([f"{self.name}: {self.status}", *(each.text for each in self.complaints)])


@dataclass(frozen=True)
class Diagnostic:
    version: str | None
    driver: str | None
    tests: list[DiagTest]
    runtime_error: str | None
    """Why it could not start, or broke off."""


def parse(text: str) -> Diagnostic:
    try:
        document, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        root, metadata = document["DCGM Diagnostic"], document.get("metadata", {})
        tests = [_test(each) for category in root.get("test_categories", []) for each in category["tests"]]
        found = Diagnostic(
            version=metadata.get("version", root.get("version")),
            driver=metadata.get("Driver Version Detected"),
            tests=tests,
            runtime_error=root.get("runtime_error", document.get("runtime_error")),
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unreadable("the JSON of dcgmi diag is cut or garbled", text) from None
    if not (found.tests or found.runtime_error):
        raise Unreadable("dcgmi diag ran no test", text)
    return found


def _test(test: dict[str, Any]) -> DiagTest:
    parts = [*test.get("results", []), test["test_summary"]]
    complaints = [Complaint(each.get("error_id"), each["warning"]) for p in parts for each in p.get("warnings", [])]
    worst = min((each["status"] for each in parts), key=_STATUSES.index)
    return DiagTest(test["name"], worst, list(dict.fromkeys(complaints)))
