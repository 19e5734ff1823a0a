"""`gpucert report`."""

import argparse

from gpucert.report import allure_page
from gpucert.text import printable


def main(arguments: argparse.Namespace) -> int:
    print(printable(f"Report: {allure_page.build(arguments.run)}"))
    return 0
