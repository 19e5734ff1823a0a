"""The pytest files that `--checks` names. A process runs each once, and pytest collects from that module."""

import contextlib
import functools
import importlib.util
import itertools
import sys
import traceback
import unittest
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import pytest

from gpucert.checks import note
from gpucert.common.errors import BadUsage, GpucertError, suggest
from gpucert.common.text import excerpt
from gpucert.plugin import lost_tests
from gpucert.probes.probe import PROBES
from gpucert.probes.problems import described

_NUMBERS = itertools.count(1)


def find(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the `test_*.py` in and below it."""
    files = []
    for path in paths:
        if not path.exists():
            raise BadUsage(f"--checks {path}: there is no such file or folder")
        if not (found := sorted(path.rglob("test_*.py")) if path.is_dir() else [path] * (path.suffix == ".py")):
            raise BadUsage(f"--checks {path}: name a Python file, or a folder with files named test_*.py")
        files += [each.resolve() for each in found]
    return list(dict.fromkeys(files))


def load(files: Iterable[Path]) -> None:
    """Declare their probes, and meet a mistake in them or in their manifests before the cluster is touched."""
    modules = {}
    for file in files:
        modules[file] = module_of(file)
        for name, need in ((name, need) for name, each in PROBES.items() for need in each.needs if need not in PROBES):
            raise BadUsage(f"{file}: the probe '{name}' takes '{need}', which is no probe; {suggest(need, PROBES)}")
    for file, module in modules.items():  # only now, since one file may build on the classes of another
        for mistake in lost_tests.mistakes(module):
            raise BadUsage(f"{file}: {mistake}")


def admit_neighbours(file: Path) -> None:
    """Let it import the modules beside it. They come last, so that none can take the place of an installed one."""
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))


@functools.cache
def module_of(file: Path) -> ModuleType:
    admit_neighbours(file)
    try:
        return _imported(file)
    except (GpucertError, KeyboardInterrupt):
        raise
    except (pytest.skip.Exception, unittest.SkipTest) as skip:
        if getattr(skip, "allow_module_level", True):
            return _skipped(file, str(skip))
        raise BadUsage(f"{_place(file, skip)}: to skip the whole file, add allow_module_level=True") from None
    except BaseException as error:
        raise BadUsage(explained(file, error)) from None


def explained(file: Path, error: BaseException) -> str:
    return f"{_place(file, error)}: {excerpt(described(error))}"


def _place(file: Path, error: BaseException) -> str:
    lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(file)]
    return f"{file}, line {lines[-1]}" if lines else str(file)


def _imported(file: Path) -> ModuleType:
    if (name := _name(file)) in sys.modules:
        return sys.modules[name]
    pytest.register_assert_rewrite(name)  # so that a bare assert shows its values
    specs = (finder.find_spec(name, [str(file.parent)]) for finder in sys.meta_path)
    found = next((each for each in specs if each and each.origin == str(file)), None)
    spec = found or importlib.util.spec_from_file_location(name, file)
    if not (spec and spec.loader):
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _name(file: Path) -> str:
    """That by which its neighbours import it, unless that leads to another module."""
    with contextlib.suppress(ValueError):
        if "." not in file.stem and (spec := importlib.util.find_spec(file.stem)) and spec.origin == str(file):
            return file.stem
    return f"gpucert_checks_{next(_NUMBERS)}.{file.stem}"


def _skipped(file: Path, reason: str) -> ModuleType:
    """One check takes the place of the file's, so that the reports show what was left out."""

    def test() -> None:
        """The file's checks run where it does not skip itself."""
        note(f"The checks of {file.name} were skipped: {excerpt(reason)}")
        pytest.skip(reason)

    module = ModuleType(file.stem)
    setattr(module, f"test_{file.stem.removeprefix('test_')}", test)
    return module
