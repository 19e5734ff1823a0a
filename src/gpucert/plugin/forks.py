"""Processes for xdist's workers that have done their imports, which take longer than a small run's probes."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import pytest
from execnet.gateway_base import MainThreadOnlyExecModel


class _Fork:
    """What execnet would get from `python -c`: a process that runs the first line sent to it."""

    def __init__(self, earlier: Sequence["_Fork"]) -> None:
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=_serve, args=(its_input, its_output, [*earlier, self]))
        self.process.start()
        os.close(its_input)
        os.close(its_output)

    def wait(self) -> int | None:
        self.process.join()
        return self.process.exitcode

    def kill(self) -> None:
        self.process.kill()


def _serve(its_input: int, its_output: int, forks: Sequence[_Fork]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the controller gets them too, and the end of the input ends this
        signal.signal(number, signal.SIG_IGN)
    for each in forks:
        each.stdin.close()
        each.stdout.close()
    for pipe, standard in ((its_input, 0), (its_output, 1)):
        os.dup2(pipe, standard)
        os.close(pipe)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    if line := sys.stdin.readline():
        exec(eval(line), {})


class _Forks(MainThreadOnlyExecModel):
    def __init__(self, idle: list[_Fork]) -> None:
        self._idle = idle

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        config.pluginmanager.getplugin("dsession").nodemanager.group.set_execmodel(self, self.backend)

    @property
    def subprocess(self) -> SimpleNamespace:
        return SimpleNamespace(PIPE=subprocess.PIPE, Popen=self._start)

    def _start(self, command: list[str], stdin: int, stdout: int) -> object:
        if self._idle and self._idle[-1].process.is_alive():
            return self._idle.pop()
        return subprocess.Popen(command, stdin=stdin, stdout=stdout)


@contextlib.contextmanager
def for_workers(config: pytest.Config, number: int) -> Iterator[None]:
    """Enter before any thread or connection is made. Where a fork is unsafe, xdist starts its workers as usual."""
    idle: list[_Fork] = []
    try:
        if number and sys.platform == "linux" and threading.active_count() == 1:
            for _ in range(number):
                idle.append(_Fork(idle))
            config.pluginmanager.register(_Forks(idle))
        yield
    finally:
        for each in idle:
            each.kill()
            each.wait()
