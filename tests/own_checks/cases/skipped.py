"""A file for `--checks` that needs a package which is not installed."""

import pytest

absent = pytest.importorskip("absent_module")


def test_never_reached(gpu):
    assert absent.works(gpu)
