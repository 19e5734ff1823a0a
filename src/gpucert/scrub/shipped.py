"""What gpucert's own manifests and scripts say. It is public, and so no secret even where a user repeats it."""

import functools
import re
from importlib import resources


@functools.cache
def _text(folder: str) -> str:
    files = (each for each in (resources.files("gpucert.manifests") / folder).iterdir() if each.is_file())
    return "\n".join(each.read_text(encoding="utf-8") for each in files)


@functools.cache
def _words() -> frozenset[str]:
    text = _text("probes") + _text("scripts")
    return frozenset(re.findall(r"\w+", text) + re.findall(r"[\w./-]+", text))


@functools.cache
def _values() -> frozenset[str]:
    text = re.sub(r"(?m)(^| )#.*", "", _text("probes"))
    return frozenset(re.findall(r"[\w./-]+", text) + re.findall(r"'(.*)'", text))


@functools.cache
def _variables() -> frozenset[str]:
    declared_or_read = r"""(?:name: |\$\{?|["']|\b(?=\w+=))([A-Z][A-Z0-9_]{2,})\b"""
    return frozenset(re.findall(declared_or_read, _text("probes") + _text("scripts")))


def says(word: str) -> bool:
    """Such as the name of a tool, without which no message would make sense."""
    return word in _words()


def sets(value: object) -> bool:
    return isinstance(value, str) and value in _values()


def has_variable(name: object) -> bool:
    return isinstance(name, str) and name in _variables()
