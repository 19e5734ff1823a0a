"""YAML text as Python values, at a cost in time and memory that the limits bound whatever the text is."""

import base64
import contextlib
import gc
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SMALL_BYTES = 2**16
"""PyYAML's own parser is slow, but takes a little more than libyaml does, such as `{key:}`."""
_LONGEST_NUMBER = 1000
MOST_ENTRIES = 100_000
"""Of one list or mapping, whose keys count too."""

_TAG = "tag:yaml.org,2002:"
_TEXT = (f"{_TAG}str", f"{_TAG}float", f"{_TAG}timestamp")
"""Decimals and dates stay text until the model says what they are: as a float, the version 570.10 would be 570.1."""
_SURE = (f"{_TAG}bool", f"{_TAG}null")
"""Only what fits them gets these tags without asking."""
_KEYS = (f"{_TAG}merge", f"{_TAG}value")
_COLLECTIONS: dict[type, tuple[Any, tuple[str, ...]]] = {
    yaml.SequenceStartEvent: (yaml.SequenceNode, (f"{_TAG}seq", f"{_TAG}omap", f"{_TAG}pairs")),
    yaml.MappingStartEvent: (yaml.MappingNode, (f"{_TAG}map", f"{_TAG}set")),
}
_SCALARS = {f"{_TAG}{name}" for name in ("str", "int", "float", "bool", "null", "binary", "timestamp")}


class Size(NamedTuple):
    """With the aliases expanded."""

    values: int
    collections: int
    characters: int
    depth: int


class TooLarge(Exception):
    pass


def parse(data: bytes, most: Size) -> object:
    """Raises `TooLarge` or a `yaml.YAMLError`, whose `problem` quotes no value: it might be a password."""
    with no_collection():
        try:
            root = _Composer(most).compose(yaml.parse(data, _PARSER))
        except (yaml.scanner.ScannerError, yaml.parser.ParserError):
            if len(data) > _SMALL_BYTES:
                raise
            root = _Composer(most).compose(_leniently(data))
        return root and SafeConstructor().construct_document(root)


def _leniently(data: bytes) -> Iterator[yaml.Event]:
    try:
        yield from yaml.parse(data, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        error.problem = re.sub(r" '!.+'", "", error.problem or "")
        raise
    except (ValueError, OverflowError):
        raise yaml.MarkedYAMLError(problem="an escape stands for no character") from None


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """The garbage collector would search the growing tree over and over."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@dataclass
class _Open:
    """A collection whose end has not come yet."""

    node: yaml.Node
    anchor: str | None
    before: tuple[int, int, int]
    depth: int = 0
    """Of the deepest thing in it."""
    keys: set[str] = field(default_factory=set)


class _Composer:
    """PyYAML's builds the whole tree before any of it can be counted, and keeps two positions for each value."""

    def __init__(self, most: Size) -> None:
        self._most = most
        self._values = self._collections = self._characters = 0
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[yaml.Node, Size] | None] = {}
        self._resolve: Any = Resolver().resolve
        self._constructor = SafeConstructor()

    def compose(self, events: Iterable[Any]) -> yaml.Node | None:
        root = None
        for event in events:
            if isinstance(event, yaml.ScalarEvent):
                node = self._scalar(event)
            elif isinstance(event, yaml.AliasEvent):
                node = self._alias(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                node = self._end()
            else:
                if isinstance(event, yaml.CollectionStartEvent):
                    self._start(event)
                elif root and isinstance(event, yaml.DocumentStartEvent):
                    raise _invalid(event, "a second document starts here")
                continue
            if self._open:
                self._add(node, event)
            else:
                root = node
        return root

    def _scalar(self, event: Any) -> yaml.Node:
        text, tag = event.value, event.tag
        self._count(1, 0, len(text))
        if tag and tag != "!":
            self._require_fit(event, tag)
        else:
            tag = self._resolve(yaml.ScalarNode, text, event.implicit) if len(text) <= _LONGEST_NUMBER else _TEXT[0]
            if not (tag in _TEXT or tag in _SURE or text.isdigit() or (tag in _KEYS and self._awaits_key)):
                self._require_fit(event, tag)
        node = yaml.ScalarNode(_TEXT[0] if tag in _TEXT else tag, text)
        if event.anchor:
            self._name(event)
            self._anchors[event.anchor] = node, Size(1, 0, len(event.value), 0)
        return node

    def _require_fit(self, event: Any, tag: str) -> None:
        if tag in _KEYS and event.value == "<<" and self._awaits_key:
            return
        if tag not in _SCALARS:
            raise _invalid(event, "a value has a tag that cannot be read here; put it in quotes")
        name, text = tag.removeprefix(_TAG), event.value
        try:
            if name == "binary":
                base64.b64decode("".join(text.split()), validate=True)
            elif name == "null" and self._resolve(yaml.ScalarNode, text, (True, False)) != tag:
                raise ValueError
            elif name in ("int", "float") and len(text) > _LONGEST_NUMBER:
                raise OverflowError
            SafeConstructor.yaml_constructors[tag](self._constructor, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError, AttributeError, OverflowError):
            raise _invalid(event, f"a value is no {name}") from None

    def _alias(self, event: Any) -> yaml.Node:
        if event.anchor not in self._anchors:
            raise _invalid(event, "an alias has no anchor; put a value that starts with * in quotes")
        if not (found := self._anchors[event.anchor]):
            raise TooLarge("with its aliases expanded, the file has no end")
        node, size = found
        self._count(size.values, size.collections, size.characters)
        self._reach(size.depth)
        return node

    def _start(self, event: Any) -> None:
        kind, tags = _COLLECTIONS[type(event)]
        if event.tag not in (None, "!", *tags):
            raise _invalid(event, "a list or a mapping has a tag that does not fit it")
        self._name(event)
        self._reach(1)
        node = kind(event.tag if event.tag in tags else tags[0], [], event.start_mark)
        self._open.append(_Open(node, event.anchor, (self._values, self._collections, self._characters)))
        self._count(1, 1, 0)

    def _end(self) -> yaml.Node:
        done = self._open.pop()
        self._reach(done.depth + 1)
        if isinstance(done.node, yaml.MappingNode):
            done.node.value = list(zip(done.node.value[::2], done.node.value[1::2], strict=True))
        if done.anchor:
            values, collections, characters = done.before
            grown = self._values - values, self._collections - collections, self._characters - characters
            self._anchors[done.anchor] = done.node, Size(*grown, done.depth + 1)
        return done.node

    @property
    def _awaits_key(self) -> bool:
        parent = self._open[-1].node if self._open else None
        return isinstance(parent, yaml.MappingNode) and len(parent.value) % 2 == 0

    def _add(self, node: yaml.Node, event: Any) -> None:
        parent = self._open[-1]
        if (entries := len(parent.node.value)) >= MOST_ENTRIES:
            raise TooLarge(f"a list or a mapping has more than {MOST_ENTRIES:,} values")
        if isinstance(parent.node, yaml.MappingNode) and entries % 2 == 0 and isinstance(node, yaml.ScalarNode):
            if node.value in parent.keys:
                raise _invalid(event, f"the key '{node.value[:100]}' is repeated")
            parent.keys.add(node.value)
        parent.node.value.append(node)

    def _name(self, event: Any) -> None:
        if event.anchor in self._anchors:
            raise _invalid(event, "an anchor is repeated")
        if event.anchor:
            self._anchors[event.anchor] = None

    def _reach(self, depth: int) -> None:
        if len(self._open) + depth > self._most.depth:
            raise TooLarge("the values are nested too deeply")
        if self._open:
            self._open[-1].depth = max(self._open[-1].depth, depth)

    def _count(self, values: int, collections: int, characters: int) -> None:
        self._values += values
        self._collections += collections
        self._characters += characters
        if self._values > self._most.values:
            excess = f"{self._most.values:,} values"
        elif self._collections > self._most.collections:
            excess = f"{self._most.collections:,} lists and mappings"
        elif self._characters > self._most.characters:
            excess = f"{self._most.characters // 2**20} MiB of text"
        else:
            return
        raise TooLarge(f"with its aliases expanded, the file has more than {excess}")


def _invalid(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
