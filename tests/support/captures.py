"""Real tool output, read where it lies."""

import json

import pytest

from support import CAPTURES

_ABSENT = f"the captures of real tool output are not at {CAPTURES}; GPUCERT_CAPTURES names their folder"


def text(name):
    if not (CAPTURES / name).exists():
        pytest.skip(_ABSENT)
    return (CAPTURES / name).read_text(encoding="utf-8")


def each(kind):
    """Parametrise a test over `text, expected` for every capture of a kind."""
    index = CAPTURES / "expected.json"
    if not index.exists():
        return pytest.mark.parametrize(("text", "expected"), [pytest.param("", {}, marks=pytest.mark.skip(_ABSENT))])
    entries = {name: entry for name, entry in json.loads(index.read_text()).items() if entry["kind"] == kind}
    assert entries, kind
    cases = [pytest.param(text(name), entry["expected"], id=name.partition("/")[2]) for name, entry in entries.items()]
    return pytest.mark.parametrize(("text", "expected"), cases)
