"""Real tool output, read where it lies."""

import json

import pytest

from support import CAPTURES, lacking

_ABSENT = f"the capture {{}} is not in {CAPTURES}; GPUCERT_CAPTURES names the folder of real tool output"


def text(name):
    if not (CAPTURES / name).exists():
        lacking(_ABSENT.format(name))
    return (CAPTURES / name).read_text(encoding="utf-8")


def each(kind):
    """Parametrise a test over `text, expected` for every capture of a kind."""
    index = CAPTURES / "expected.json"
    if not index.exists():
        return pytest.mark.parametrize(("text", "expected"), [_case(index.name, {})])
    entries = {name: entry for name, entry in json.loads(index.read_text()).items() if entry["kind"] == kind}
    assert entries, kind
    return pytest.mark.parametrize(("text", "expected"), [_case(name, entry) for name, entry in entries.items()])


def _case(name, entry):
    if not (CAPTURES / name).exists():
        return pytest.param("", {}, id=name.partition("/")[2], marks=pytest.mark.lacks(_ABSENT.format(name)))
    return pytest.param(text(name), entry["expected"], id=name.partition("/")[2])
