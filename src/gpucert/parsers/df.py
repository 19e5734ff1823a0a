"""`df -Pk`, of one file system."""

import re
from dataclasses import dataclass

from gpucert.parsers import Unreadable


@dataclass(frozen=True)
class FileSystem:
    size_bytes: int
    available_bytes: int


def parse(text: str) -> FileSystem:
    if not (row := re.search(r" (\d+) +\d+ +(\d+) +\d+% +/", text)):
        raise Unreadable("df shows no file system", text)
    return FileSystem(1024 * int(row[1]), 1024 * int(row[2]))
