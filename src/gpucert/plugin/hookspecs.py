"""The hooks that gpucert adds to pytest's."""

import pytest

from gpucert.records.node_verdicts import NodeVerdict


@pytest.hookspec
def pytest_gpucert_node_verdict(verdict: NodeVerdict) -> None:
    """A node's verdict is final. Called in the controller, once for each node, and before the reports are written."""
