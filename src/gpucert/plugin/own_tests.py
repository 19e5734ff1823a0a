"""Making checks of the tests in the user's own files."""

import re
from collections.abc import Sequence
from pathlib import Path

import pytest

from gpucert.checks import OWN, OWN_CHECK_FAILS, Subject
from gpucert.plugin.own_files import admit_neighbours


class OwnTests:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files

    def pytest_configure(self, config: pytest.Config) -> None:
        config.args = [*config.args, *map(str, self._files)]
        for file in self._files:
            admit_neighbours(file)
            config.addinivalue_line("python_files", file.name)  # so that a bare assert shows its values
            for name in set(re.findall(rb"\bmark\.(\w+)", file.read_bytes())):  # a run reads no pytest.ini
                config.addinivalue_line("markers", f"{name.decode()}: used in {file.name}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        """To a file outside its root folder pytest gives an empty id, and two such files' tests would be confused."""
        if module_path not in self._files:
            return None
        nodeid = f"checks/{self._files.index(module_path) + 1}/{module_path.name}"
        return pytest.Module.from_parent(parent, path=module_path, nodeid=nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """A test that names no suite joins `own`, so that it too counts in the verdict and the reports."""
        test = metafunc.definition
        if test.path in self._files and not test.get_closest_marker("gpucert"):
            subject: Subject = "node" if "node" in metafunc.fixturenames else "cluster"
            mark = pytest.mark.gpucert(OWN.declare(test.name.removeprefix("test_"), OWN_CHECK_FAILS, subject))
            test.add_marker(mark)
            mark(getattr(metafunc.function, "__func__", metafunc.function))  # its items take their marks from it
