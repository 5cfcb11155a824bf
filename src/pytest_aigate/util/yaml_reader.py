"""Builds values from YAML events, keeping each value's line and how it was typed.

Only true, false, null and plain decimals are resolved, so `no`, `007`, `12:30` and dates stay
text. Working from events is also several times faster than `yaml.load`.
"""

import math
import re
from dataclasses import dataclass, field
from sys import intern
from typing import Any

import yaml

from pytest_aigate.util.validation import pasting_slip

MAX_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 64
MAX_ENTRIES = 500_000
LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # PyYAML can be built without C
# The memory that a file's values take, with aliases expanded, is estimated as it is read.
_VALUE_SIZE = 32  # besides its text
_CONTAINER_SIZE = 128
_NOTE_SIZE = 64  # for keeping a list entry's line, or a number's spelling
_FORECASTS = 16  # how many times, before the limit, the size of the whole file is forecast

_WORDS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelling in (word, word.title(), word.upper())
} | {"~": None, "": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_STANDARD_TAG = "tag:yaml.org,2002:"
_KNOWN_TAGS = {
    _STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq")
}
_NO_KEY = object()
_FIXES = {
    "nesting": f"the limit is {MAX_DEPTH} levels, so flatten it",
    "Unicode character escape": "write the character itself, not a pair such as \\ud83d\\ude00",
    "escape": "put text that holds a backslash in single quotes",
    "": "indent with spaces, not tabs; quote text that holds ': ' or starts with a symbol",
}


class YamlError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Map(dict[str, Any]):
    """`lines` has each key's line; `typed` has the spelling of each value that is not text."""

    __slots__ = ("inside", "line", "lines", "typed")
    inside: int
    """How many keys and values it holds at any depth, with aliases expanded."""
    line: int
    lines: dict[str | int, int]
    typed: dict[str | int, str]


class Seq(list[Any]):
    __slots__ = ("inside", "line", "lines", "typed")
    inside: int
    line: int
    lines: dict[str | int, int]
    typed: dict[str | int, str]


@dataclass
class YamlFile:
    documents: Seq
    duplicates: list[YamlError] = field(default_factory=list)


def read_yaml(content: bytes) -> YamlFile:
    if len(content) > MAX_FILE_BYTES:
        raise YamlError(1, f"the file is over {MAX_FILE_BYTES >> 20} MiB; split it")
    try:
        return _Builder(len(content)).build(LOADER(content))
    except yaml.MarkedYAMLError as error:
        mark, problem = error.problem_mark, str(error.problem)
        usual = next(fix for sign, fix in _FIXES.items() if sign in problem)
        fix = pasting_slip(content.decode("utf-8-sig", "replace")) or usual
        raise YamlError(mark.line + 1 if mark else 1, f"{problem}; {fix}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise YamlError(line, f"{error.reason}; save the file as UTF-8") from None


def _start(kind: Any, line: int) -> Any:
    container = kind()
    container.line, container.lines, container.typed, container.inside = line, {}, {}, 0
    return container


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        value = float(text) if number.lastindex else int(text)
        return value if math.isfinite(value) else text
    return text


class _Builder:
    def __init__(self, length: int) -> None:
        self._length = length
        self._last_forecast = 0, 0
        """The size so far, and the position in the file, at the last forecast."""
        self._file = YamlFile(_start(Seq, 1))
        self._anchors: dict[str, tuple[Any, str | None, int, int]] = {}
        """The value, spelling, size and depth of each anchor."""

    def build(self, loader: Any) -> YamlFile:
        parents: list[tuple[Any, Any, str | None, int, int]] = []
        current: Any = self._file.documents
        key: Any = _NO_KEY
        merging: list[Map] = []
        size = deepest = count = aliased_size = 0
        next_forecast = MAX_FILE_BYTES // _FORECASTS
        while event := loader.get_event():
            kind, line, typed = type(event), event.start_mark.line + 1, None
            if kind is yaml.ScalarEvent:
                value = text = event.value
                size += _VALUE_SIZE + len(text)
                may_be_no_text = event.implicit[0] or (event.tag and not _is_text(event.tag, line))
                if may_be_no_text and (text in _WORDS or text[0] in "-0123456789"):
                    value = _resolve(text)
                    typed = None if value is text else text
                if event.anchor:
                    self._anchors[event.anchor] = (value, typed, _VALUE_SIZE + len(text), 0)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if event.tag:
                    _is_text(event.tag, line)
                parents.append((current, key, event.anchor, size, deepest))
                deepest = _within_depth(len(parents), line)
                current = _start(Map if kind is yaml.MappingStartEvent else Seq, line)
                key, size, current.inside = _NO_KEY, size + _CONTAINER_SIZE, -count
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value, line = current, current.line
                value.inside += count
                if merging and merging[-1] is value:
                    merging = [each for each in merging if each is not value]
                    _merge(value)
                current, key, anchor, size_before, deepest_before = parents.pop()
                if anchor:
                    depth = deepest - len(parents)
                    self._anchors[anchor] = (value, None, size - size_before, depth)
                deepest = max(deepest, deepest_before)
            elif kind is yaml.AliasEvent:
                value, typed, aliased, depth = self._alias(event.anchor, line)
                size, count = size + aliased, count + getattr(value, "inside", 0)
                aliased_size += aliased - _VALUE_SIZE
                deepest = max(deepest, _within_depth(len(parents) + depth, line))
            else:
                continue

            count += 1
            if size > next_forecast:
                self._require_room(size, size - aliased_size, event.end_mark.index, line)
                next_forecast = min(size + MAX_FILE_BYTES // _FORECASTS, MAX_FILE_BYTES)
            if len(current) >= MAX_ENTRIES:
                raise YamlError(line, f"a list or mapping is over {MAX_ENTRIES:,} long; split it")
            if type(current) is Seq:
                slot = len(current)
                current.lines[slot] = line
                current.append(value)
                size += _NOTE_SIZE
            elif key is _NO_KEY:
                key = self._key(current, value if typed is None else typed, line)
                if key == "<<" and kind is yaml.ScalarEvent and not event.style:
                    merging.append(current)
                continue
            else:
                slot, key = key, _NO_KEY
                current[slot] = value
            if typed is not None:
                current.typed[slot] = typed
                size += _NOTE_SIZE
        return self._file

    def _require_room(self, size: int, own_size: int, position: int, line: int) -> None:
        """Refuse a file as soon as its size in memory is forecast to be over the limit.

        Reading on to the limit would take seconds and a gigabyte. `own_size` leaves out what
        aliases stand for, which says nothing about the rest of the file.
        """
        size_then, position_then = self._last_forecast
        if own_size - size_then >= MAX_FILE_BYTES // _FORECASTS // 2:
            self._last_forecast = own_size, position
            rest = (self._length - position) / max(position - position_then, 1)
            size += int((own_size - size_then) * rest)
        if size > MAX_FILE_BYTES:
            limit = f"{MAX_FILE_BYTES >> 20} MiB in memory, with aliases expanded"
            raise YamlError(line, f"the file would take over {limit}; split it")

    def _key(self, mapping: Map, key: object, line: int) -> str:
        if not isinstance(key, str):
            raise YamlError(line, "a key must be text; quote text that starts with '{' or '['")
        key = intern(key)
        if key in mapping:
            message = f"duplicate key '{key}', first on line {mapping.lines[key]}; keep one"
            self._file.duplicates.append(YamlError(line, message))
        mapping.lines[key] = line
        return key

    def _alias(self, anchor: str, line: int) -> tuple[Any, str | None, int, int]:
        if anchor not in self._anchors:
            fix = "add one, or quote the text"
            raise YamlError(line, f"*{anchor} has no &{anchor} above it; {fix}")
        return self._anchors[anchor]


def _within_depth(depth: int, line: int) -> int:
    if depth > MAX_DEPTH:
        raise YamlError(line, f"nested over {MAX_DEPTH} levels deep; flatten it")
    return depth


def _is_text(tag: str, line: int) -> bool:
    if tag not in _KNOWN_TAGS:
        raise YamlError(line, f"the tag {tag} is not supported; quote text that starts with '!'")
    return tag == _STANDARD_TAG + "str"


def _merge(mapping: Map) -> None:
    sources = mapping.pop("<<")
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, Map):
            raise YamlError(mapping.lines["<<"], "'<<' takes a mapping, or a list of mappings")
        fill_in(mapping, source)


def fill_in(mapping: Map, source: Map) -> None:
    """Give `mapping` the keys of `source` that it lacks."""
    for key, value in source.items():
        if key not in mapping:
            mapping[key], mapping.lines[key] = value, source.lines[key]
            if key in source.typed:
                mapping.typed[key] = source.typed[key]


def merged(line: int, *layers: Map) -> Map:
    """A new mapping in which earlier layers win."""
    result: Map = _start(Map, line)
    for layer in layers:
        fill_in(result, layer)
    return result
