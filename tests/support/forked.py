"""Starting gpucert from a process that has done its imports, which are most of a short run's cost."""

import multiprocessing
import os
import sys

import pytest

from support import ROOT

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["support.preloaded"])


def _main(words, cwd, env, log):
    from gpucert.cli import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.dont_write_bytecode = False
    with log.open("w") as out:
        os.dup2(out.fileno(), 1)
        os.dup2(out.fileno(), 2)
    sys.exit(main(words))


class Forked(_CONTEXT.Process):
    """Stands in for a Popen."""

    def __init__(self, words, cwd, env, log):
        super().__init__(target=_main, args=(words, cwd, env, log))
        with pytest.MonkeyPatch.context() as patch:  # the first start also starts the server
            patch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
            patch.delenv("PYTEST_ADDOPTS", raising=False)
            self.start()

    def poll(self):
        return self.exitcode

    def send_signal(self, number):
        if self.is_alive():
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self.join(timeout)
        assert self.exitcode is not None, f"gpucert did not end within {timeout} s"
        return self.exitcode
