"""Stands in for DCGM's host engine: it leaves a file where the real one would leave a daemon."""

import argparse
import os
from pathlib import Path

from . import gpu


def marker() -> Path:
    return Path(os.environ["HOME"], "hostengine.running")


def version() -> str:
    return gpu.image_tag().partition("-")[0]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="nv-hostengine", allow_abbrev=False)
    for name in ("--bind-interface", "--pid", "--log-filename", "--home-dir"):
        parser.add_argument(name)
    parser.parse_args(arguments)
    marker().touch()
    print("nv-hostengine running as non-root. Some functionality will be limited.")
    print(f"Started host engine version {version()} using port number: 5555")
    return 0
