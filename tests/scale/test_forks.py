"""xdist's workers as forks, in a real pytest session."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")

CONFTEST = """
import multiprocessing, os, sys, threading
import pytest
from gpucert.plugin import forks

@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    if hasattr(config, "workerinput"):
        return (yield)
    sys.inherited = True
    {before}
    with forks.for_workers(config, 2):
        {inside}
        return (yield)
"""
TEST = """
import os, pathlib, sys

def test_origin():
    pathlib.Path(f"worker-{os.getpid()}").write_text("forked" if hasattr(sys, "inherited") else "started")
"""


def session(folder, before="", inside=""):
    """Returns only when no process holds its output open, so a fork that lingers makes it time out."""
    (folder / "conftest.py").write_text(CONFTEST.format(before=before, inside=inside))
    (folder / "test_origin.py").write_text(TEST)
    words = ["-c", os.devnull, f"--confcutdir={folder}", "--disable-plugin-autoload", "-pxdist", "-pno:cacheprovider"]
    command = [sys.executable, "-m", "pytest", *words, "-n2", "--dist=each", "test_origin.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
    return done, sorted(each.read_text() for each in folder.glob("worker-*"))


@pytest.mark.parametrize(
    ("before", "inside", "origins"),
    [
        ("", "", ["forked", "forked"]),
        ("threading.Thread(target=threading.Event().wait, daemon=True).start()", "", ["started", "started"]),
        ("", "[(each.kill(), each.join()) for each in multiprocessing.active_children()]", ["started", "started"]),
    ],
    ids=["usual", "beside a thread", "forks died"],
)
def test_workers_are_forks_where_that_is_safe(tmp_path, before, inside, origins):
    done, found = session(tmp_path, before, inside)
    assert (done.returncode, found) == (0, origins), done.stdout + done.stderr


@pytest.mark.parametrize(("inside", "code"), [("sys.exit(3)", 3), ("os.kill(os.getpid(), 9)", -9)])
def test_unused_forks_end_silently_with_the_controller(tmp_path, inside, code):
    done, found = session(tmp_path, inside=inside)
    assert (done.returncode, done.stderr, found) == (code, "", [])
