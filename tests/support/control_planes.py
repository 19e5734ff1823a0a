"""One control plane serves a process's sandboxes in turn, and only for tests that are marked as needing one."""

import atexit
import contextlib
import os

import pytest

from gpucert.sandbox import Sandbox
from gpucert.sandbox.control_plane import binaries
from gpucert.sandbox.model.machine import Scenario

_NOWHERE = "/this test starts a control plane, so mark it with `control_plane`"
_idle = []

# Several control planes share the cores, and Go's idle threads would spin on them.
os.environ.setdefault("GOMAXPROCS", "1")


@contextlib.contextmanager
def forbidden():
    """While this is entered, no sandbox starts: neither in this process nor in a gpucert that it runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(binaries.VARIABLE, _NOWHERE)
        yield


@contextlib.contextmanager
def lent(scenario):
    """A running sandbox with nothing in it but the scenario."""
    binaries.folder(scenario.kubernetes, print)  # which refuses while it is forbidden
    usual = scenario.api_server == Scenario().api_server
    with contextlib.ExitStack() as stack:
        if usual and _idle:
            running = stack.push(_idle.pop())
            running.load(scenario)
        else:
            running = stack.enter_context(Sandbox(scenario))
        yield running
        if usual and not _idle:
            running.clear()
            _idle.append(running)
            stack.pop_all()


@atexit.register
def _end():
    for each in _idle:
        each.__exit__()
