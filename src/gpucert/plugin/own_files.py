"""The pytest files that `--checks` names."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gpucert.errors import BadUsage, GpucertError, suggest
from gpucert.probes.probe import PROBES
from gpucert.text import excerpt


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
    for file in files:
        admit_neighbours(file)
        if not (tests := dict(_tests(_executed(file)))):
            raise BadUsage(f"{file}: there is no function whose name starts with 'test'")
        for name in (name for name, test in tests.items() if inspect.iscoroutinefunction(test)):
            raise BadUsage(f"{file}: {name} is async, and nothing would await it")
        for name, need in ((name, need) for name, each in PROBES.items() for need in each.needs if need not in PROBES):
            raise BadUsage(f"{file}: the probe '{name}' takes '{need}', which is no probe; {suggest(need, PROBES)}")


def admit_neighbours(file: Path) -> None:
    """Let it import the modules beside it. They come last, so that none can take the place of an installed one."""
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))


def _executed(file: Path) -> dict[str, object]:
    try:
        return runpy.run_path(str(file), run_name=f"gpucert_checks_{file.stem}")
    except GpucertError:
        raise
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(file)]
        where = f"{file}, line {lines[-1]}" if lines else file
        raise BadUsage(f"{where}: {type(error).__name__}: {excerpt(str(error))}") from None


def _tests(names: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in names.items():
        if name.startswith("Test") and inspect.isclass(value):
            yield from _tests(vars(value))
        elif name.startswith("test") and callable(value):
            yield name, value
