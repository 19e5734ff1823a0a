"""Ending whatever the scripts start, as the end of a container does."""

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE_SECONDS = 10
"""A process that is stuck in the driver outlives SIGKILL."""


@contextlib.contextmanager
def contained() -> Iterator[None]:
    """No process that starts in this block outlives it. Each signal to stop is a KeyboardInterrupt."""
    # Orphans then come to this process and not to init, also a daemon such as nv-hostengine.
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        print("test-gpu: this kernel does not hand over orphans, so a script's may outlive the run", file=sys.stderr)
    for each in _SIGNALS:
        if (each, signal.getsignal(each)) != (signal.SIGHUP, signal.SIG_IGN):  # as under nohup
            signal.signal(each, _interrupt)
    try:
        yield
    finally:
        _ignore_signals()
        end_all()


def end_all() -> None:
    """Kill this process's children, and then the orphans that it inherits from them."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (children := list(_children())) and time.monotonic() < deadline:
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, os.WNOHANG)
        time.sleep(0.005)


def _children() -> Iterator[int]:
    for entry in (each for each in Path("/proc").iterdir() if each.name.isdigit()):
        with contextlib.suppress(OSError):  # it has just ended
            _state, parent, *_ = (entry / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                yield int(entry.name)


def _interrupt(*_: object) -> None:
    _ignore_signals()  # a second Ctrl-C must not cut the clean-up short
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)
