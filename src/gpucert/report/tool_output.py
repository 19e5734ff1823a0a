"""The whole output of the vendors' tools, kept in a run's folder by node, for `gpucert evidence`."""

import gzip
import zlib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from gpucert import scrub
from gpucert.common import mishaps
from gpucert.common.errors import BadUsage

FOLDER = "tool-output"


def keep(run: Path, node: str, texts: Mapping[str, str]) -> None:
    """A full disk costs no check its outcome."""
    folder = run / FOLDER / quote(node, safe="")
    try:
        for each in (folder.parent, folder):
            each.mkdir(exist_ok=True)
        for name, text in texts.items():
            packed = gzip.compress(scrub.text(text).encode(errors="backslashreplace"), 1)
            (folder / f"{quote(name, safe='')}.gz").write_bytes(packed)
    except OSError as error:
        mishaps.note(f"cannot write to {folder.parent}: {error.strerror}")


def of(run: Path, node: str) -> dict[str, str]:
    found = {}
    for path in sorted((run / FOLDER / quote(node, safe="")).glob("*.gz")):
        try:
            found[unquote(path.stem)] = gzip.decompress(path.read_bytes()).decode(errors="replace")
        except (OSError, EOFError, zlib.error):
            raise BadUsage(f"{path}: it cannot be read, or is cut short; move it away to do without it") from None
    return found
