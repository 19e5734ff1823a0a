"""Finding the tests of a module that pytest would drop, or call without running their bodies."""

import ast
import inspect
import unittest
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import pytest

_FIXTURE = type(pytest.fixture(lambda: None))


def mistakes(module: ModuleType) -> Iterator[str]:
    members = list(_members(module))
    if not (members and getattr(module, "__test__", True)):
        yield "there is no function whose name starts with 'test'"
    for name, member, owner in members:
        if mistake := _of_class(member) if inspect.isclass(member) else _of_test(member, owner):
            yield f"{name} {mistake}"
    if file := getattr(module, "__file__", None):
        yield from _redefinitions(ast.parse(Path(file).read_bytes()))


def _members(owner: object, prefix: str = "") -> Iterator[tuple[str, object, object]]:
    """The tests, and the classes that have any. Each with its full name and its owner."""
    for name, member in inspect.getmembers_static(owner):
        member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if name.startswith("__") or not callable(member) or isinstance(member, _FIXTURE):
            continue
        if (wanted := inspect.getattr_static(member, "__test__", None)) is False:
            continue
        if inspect.isclass(member):
            named = wanted or name.startswith("Test") or issubclass(member, unittest.TestCase)
            if named and member is not owner and (inner := list(_members(member, f"{prefix}{name}."))):
                yield prefix + name, member, owner
                yield from inner
        elif wanted or name.startswith("test") or (name == "runTest" and _is(owner, unittest.TestCase)):
            yield prefix + name, member, owner


def _of_class(cls: type) -> str | None:
    if _collectable_heir(cls):
        return None
    if inspect.isabstract(cls):
        return "is abstract and has no subclass that is not, so pytest would drop its tests"
    return f"has {_constructor(cls)}, so pytest would drop its tests; use a fixture or setup_method"


def _collectable_heir(cls: type) -> bool:
    """Whether pytest collects this class or one that inherits its tests."""
    return not (inspect.isabstract(cls) or _constructor(cls)) or any(map(_collectable_heir, cls.__subclasses__()))


def _constructor(cls: type) -> str | None:
    own = (name for name in ("__init__", "__new__") if getattr(cls, name) is not getattr(object, name))
    return None if issubclass(cls, unittest.TestCase) else next(own, None)


def _of_test(test: object, owner: object) -> str | None:
    awaited = _is(owner, unittest.IsolatedAsyncioTestCase)
    if inspect.isasyncgenfunction(test) or (inspect.iscoroutinefunction(test) and not awaited):
        return "is async, and nothing would await it"
    if inspect.isgeneratorfunction(test):
        return "yields, so its body would never run"
    inner = inspect.unwrap(test) if callable(test) else test
    if not any(map(inspect.isfunction, (test, inner, getattr(inner, "func", None), getattr(inner, "__func__", None)))):
        return "is not a function, so pytest would drop it"
    return None


def _is(owner: object, base: type) -> bool:
    return inspect.isclass(owner) and issubclass(owner, base)


def _redefinitions(scope: ast.Module | ast.ClassDef) -> Iterator[str]:
    """Of two tests with one name only the last is left, which the module itself no longer shows."""
    lines: dict[str, int] = {}
    for each in filter(_holds_tests, scope.body):
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            if (first := lines.setdefault(each.name, each.lineno)) != each.lineno:
                yield f"{each.name} is defined on line {first} and again on line {each.lineno}; only one would run"
            if isinstance(each, ast.ClassDef):
                yield from _redefinitions(each)


def _holds_tests(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ClassDef):
        return any(map(_holds_tests, statement.body))
    return isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) and statement.name.startswith("test")
