"""Keeping a user's fixture from harming other checks.

A fixture that raises SystemExit or the like is left half set up or half torn down, and pytest then fails the items that
follow. So it raises the problem that this stands for instead.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from types import MethodType
from typing import Any

import pytest

from gpucert.plugin.assessment import CAUGHT
from gpucert.probes.problems import as_problem


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Generator[None, object, object]:
    function = fixturedef.func
    if not (getattr(function, "__module__", None) or "").startswith("gpucert."):
        fixturedef.func = _contained(function)
    try:
        return (yield)
    finally:
        fixturedef.func = function


def _contained(function: Callable[..., Any]) -> Callable[..., Any]:
    if inspect.ismethod(function):
        return MethodType(_contained(function.__func__), function.__self__)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return function
    if not inspect.isgeneratorfunction(function):
        return _containing()(function)

    @functools.wraps(function)
    def in_two_parts(*args: object, **kwargs: object) -> Iterator[object]:
        parts = function(*args, **kwargs)
        while True:
            with _containing():
                value = next(parts, parts)
            if value is parts:
                return
            yield value

    return in_two_parts


@contextlib.contextmanager
def _containing() -> Iterator[None]:
    try:
        yield
    except CAUGHT:
        raise
    except BaseException as error:
        raise as_problem(error, asserting=True) from None
