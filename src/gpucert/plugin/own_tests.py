"""Making checks of the tests in the user's own files."""

import re
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from gpucert.checks import OWN, OWN_CHECK_FAILS
from gpucert.common.text import excerpt, printable
from gpucert.plugin import own_files, own_fixtures


class OwnTests:
    def __init__(self, files: Sequence[Path], *, worker: bool = False) -> None:
        self._files, self._worker = files, worker
        self._mistakes: list[str] = []
        self._modules = {file: own_files.module_of(file) for file in files}  # a worker runs them here

    def pytest_configure(self, config: pytest.Config) -> None:
        config.args = [*config.args, *map(str, self._files)]
        if self._files:
            config.pluginmanager.register(own_fixtures)
        for file in self._files:
            for name in set(re.findall(rb"\bmark\.(\w+)", file.read_bytes())):  # a run reads no pytest.ini
                config.addinivalue_line("markers", f"{name.decode()}: used in {file.name}")
            for plugin in _listed(getattr(self._modules[file], "pytest_plugins", ())):
                config.pluginmanager.import_plugin(str(plugin))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        """To a file outside its root folder pytest gives an empty id, and two such files' tests would be confused."""
        if module_path not in self._files:
            return None
        nodeid = f"checks/{self._files.index(module_path) + 1}/{module_path.name}"
        module = pytest.Module.from_parent(parent, path=module_path, nodeid=nodeid)
        module.obj = self._modules[module_path]
        return module

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A mistake is kept for one line at the end of collection, in place of pytest's traceback."""
        if collector.path not in self._files:
            return (yield)
        try:
            report = yield
        except SystemExit as error:
            self._mistakes.append(own_files.explained(collector.path, error))
        else:
            if not report.failed:
                return report
            lines = report.longreprtext.splitlines()
            said = [each[1:] for each in lines if each.startswith("E ")] or lines
            self._mistakes.append(f"{collector.path}: {excerpt(' '.join(said))}")
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector) -> None:
        """pytest reads `pytestmark` only from a module that it has imported itself."""
        if isinstance(collector, pytest.Module) and collector.path in self._files and not collector.own_markers:
            for mark in _listed(getattr(collector.obj, "pytestmark", ())):
                collector.add_marker(mark)

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        self._adopt(metafunc.definition, on_nodes="node" in metafunc.fixturenames)

    @pytest.hookimpl(tryfirst=True)
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if not (isinstance(item, pytest.Function) and item.path in self._files):
            return
        on_nodes = hasattr(item, "callspec") and "node" in item.callspec.params
        self._adopt(item, on_nodes=on_nodes)
        if (mark := item.get_closest_marker("gpucert")) and mark.args[0].subject != "cluster" and not on_nodes:
            self._mistakes.append(f"{item.path}: {item.name} is of a TestCase, which pytest cannot run for each node")

    def _adopt(self, test: pytest.Function, *, on_nodes: bool) -> None:
        """A test that names no suite joins `own`, so that it too counts in the verdict and the reports."""
        if test.path in self._files and not any(map(test.get_closest_marker, ("gpucert", "gpucert_each"))):
            name = test.originalname.removeprefix("test_")
            test.add_marker(pytest.mark.gpucert(OWN.declare(name, OWN_CHECK_FAILS, "node" if on_nodes else "cluster")))

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self) -> Generator[None, None, None]:
        if self._mistakes and not self._worker:  # a worker runs nothing until the controller says so
            raise pytest.UsageError(printable(self._mistakes[0]))
        return (yield)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
