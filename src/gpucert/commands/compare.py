"""`gpucert compare`."""

import argparse
import re

from gpucert import config
from gpucert.jobs import runs, upgrade
from gpucert.report import compared, verdict
from gpucert.report.terminal import Screen


def main(arguments: argparse.Namespace) -> int:
    before, after = runs.load(arguments.before), runs.load(arguments.after)
    found = upgrade.compare(before, after, config.load(arguments.gpucert_config).gate)
    screen = Screen()
    compared.show(screen, found)
    name = "compare-" + re.sub(r"[^\w-]", "_", before.run_id)
    folder = arguments.report_dir or runs.folder_of(arguments.after) / name
    compared.write(folder, found)
    screen.line()
    screen.line(f"Report: {folder}")
    return verdict.CODES[found.verdict]
