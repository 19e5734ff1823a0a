"""The pytest plugin. It does nothing unless `suites/` is named on the command line.

A run has three phases. The controller (`controller`) discovers the cluster and sets up what is shared. The nodes'
items then run (`collection`, `observer`, `check_runner`), in this process or in xdist's (`workers`). Last, the
controller runs the items about the whole cluster (`session`), cleans up and reports.
"""

import argparse
import pkgutil
from pathlib import Path

import pytest

import gpucert.fixtures
import gpucert.suites
from gpucert.checks import KERNEL
from gpucert.common import options
from gpucert.plugin import controller, hookspecs, workers

SUITES = Path(gpucert.suites.__file__).resolve().parent

FIXTURES = [f"gpucert.fixtures.{each.name}" for each in pkgutil.iter_modules(gpucert.fixtures.__path__)]
pytest.register_assert_rewrite(*FIXTURES)  # before one of them imports another

_ACTIVE = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    for module in FIXTURES:  # through `pytest_plugins`, pytest would search every installed package for each
        pluginmanager.import_plugin(module)
    group = parser.getgroup("gpucert", "certifying a GPU cluster (pytest suites/)")
    # pytest-kind defines --kubeconfig too, and pytest crashes on a second definition.
    options.add_run_options(group.addoption, kubeconfig=not pluginmanager.has_plugin("pytest-kind"))
    group.addoption("--live", action="store_true", help="show gpucert's progress in place of pytest's")
    # Set by `gpucert run`, in whose session no other plugin selects items or reads their reports.
    group.addoption("--gpucert-alone", action="store_true", help=argparse.SUPPRESS)
    parser.addini("gpucert_suites", "a checkout's suites/, which may not be the installed copy", type="paths")


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def _folders(config: pytest.Config) -> list[Path]:
    return [SUITES, *(each.resolve() for each in config.getini("gpucert_suites"))]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _ACTIVE in config.stash or config.option.help or config.option.version:
        return None
    named = [(config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args]
    config.stash[_ACTIVE] = any(path.is_relative_to(folder) for path in named for folder in _folders(config))
    if not config.stash[_ACTIVE]:
        return None
    if workers.become_one(config):
        return None
    return controller.conduct(config, lambda: int(config.hook.pytest_cmdline_main(config=config)))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpucert: set by Suite.check")
    config.addinivalue_line("markers", f"{KERNEL}: a check that computes on each GPU, whoever made it")
    config.addinivalue_line("markers", "gpucert_each: set by for_each")


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """`pytest .` must not start pods on whatever cluster happens to be current."""
    return True if collection_path in _folders(config) and not config.stash.get(_ACTIVE, False) else None
