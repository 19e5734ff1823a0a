"""A test cannot lose its capture, or start a control plane in `make test-fast`, unnoticed."""

import json

import pytest

from gpucert.common.errors import GpucertError
from gpucert.sandbox import Sandbox
from gpucert.sandbox.model.machine import Scenario
from support import captures
from support.cli import gpucert


def test_every_capture_of_the_index_is_there():
    """Some tests take whatever files a folder has."""
    names = json.loads(captures.text("expected.json"))
    assert names
    assert all(map(captures.text, names))


@pytest.mark.parametrize(("required", "ending"), [("1", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_missing_capture_fails_where_tools_are_required(monkeypatch, required, ending):
    monkeypatch.setenv("GPUCERT_REQUIRE_TOOLS", required)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match=r"absent\.xml") as ended:
        captures.text("absent.xml")
    assert ended.type is ending


def test_unmarked_test_gets_no_control_plane(tmp_path):
    with pytest.raises(GpucertError, match="mark it with `control_plane`"), Sandbox(Scenario()):
        pass
    assert "mark it with `control_plane`" in gpucert(tmp_path, "run", "--sandbox").output
