"""The real programs that read what gpucert writes. `.ci/run` installs them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import lacking

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def program(name):
    return shutil.which(name, path=PATH) or lacking(f"{name} is not installed; .ci/run --all installs it")


def call(name, *words, **options):
    """The output of a program that must succeed."""
    done = subprocess.run([program(name), *map(str, words)], capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
