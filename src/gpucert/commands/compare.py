"""`gpucert compare`."""

import argparse
import re

from gpucert import config
from gpucert.records import runs, upgrade
from gpucert.report import compared, stored, verdict
from gpucert.report.terminal import Screen


def main(arguments: argparse.Namespace) -> int:
    gate = config.load(arguments.gpucert_config).gate  # first, so that its secrets are known
    before, after = stored.run(arguments.before), stored.run(arguments.after)
    found = upgrade.compare(before, after, gate)
    screen = Screen()
    compared.show(screen, found)
    name = "compare-" + re.sub(r"[^\w-]", "_", before.run_id)
    folder = arguments.report_dir or runs.folder_of(arguments.after) / name
    compared.write(folder, found)
    screen.line()
    screen.line(f"Report: {folder}")
    return verdict.CODES[found.verdict]
