"""`gpucert report`."""

import argparse

from gpucert.report import allure_page
from gpucert.report.terminal import Screen


def main(arguments: argparse.Namespace) -> int:
    Screen().line(f"Report: {allure_page.build(arguments.run)}")
    return 0
