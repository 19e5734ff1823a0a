"""`gpucert run`: pytest on the installed suites, untouched by any pytest configuration that lies around."""

import argparse
import os
from pathlib import Path

import pytest

import gpucert.suites

_UNUSED = (
    *("terminal", "cacheprovider", "logging", "faulthandler", "unraisableexception", "threadexception"),
    *("setuponly", "setupplan", "doctest", "pastebin"),
)
"""pytest's own plugins. Its terminal would keep three reports of each item to the end."""


def main(arguments: argparse.Namespace) -> int:
    suites = Path(gpucert.suites.__file__).parent
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "ALLURE_TESTPLAN_PATH"):
        os.environ.pop(variable, None)
    isolated = ["-c", os.devnull, f"--rootdir={suites.parent}", "--noconftest", "--disable-plugin-autoload"]
    plugins = ["xdist", "allure_pytest", "gpucert.plugin", *(f"no:{each}" for each in _UNUSED)]
    quiet = ["--live", "--capture=no"]
    strict = ["--gpucert-alone", "--import-mode=importlib", "--strict-markers"]
    return int(
        pytest.main([str(suites), *isolated, *(f"-p{each}" for each in plugins), *quiet, *strict, *arguments.words])
    )
