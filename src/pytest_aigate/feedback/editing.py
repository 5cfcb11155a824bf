"""Sets keys of cases in a YAML file, and leaves every other character as its author typed it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from pytest_aigate.golden.in_place import case_nodes, spliced
from pytest_aigate.text import quoted
from pytest_aigate.yaml_reader import Map, Seq

_Edit = tuple[yaml.Mark, yaml.Mark, str]


def flow_text(holder: Map | Seq, key: Any) -> str:
    """A value from our reader on one line, with numbers spelled as they were typed."""
    value = holder[key]
    if isinstance(value, Map):
        return "{" + ", ".join(f"{_key(name)}: {flow_text(value, name)}" for name in value) + "}"
    if isinstance(value, Seq):
        return "[" + ", ".join(flow_text(value, index) for index in range(len(value))) + "]"
    return holder.typed.get(key, quoted(value))


def _key(name: str) -> str:
    return name if name.isidentifier() else quoted(name)


def edited(text: str, changes: Mapping[str, Mapping[str, str]], expect: Mapping[str, str]) -> str:
    """`changes` has new keys for each case id; `expect` is added to each. Values are YAML."""
    newline = "\r\n" if "\r\n" in text else "\n"
    edits: list[_Edit] = []
    for case in case_nodes(text):
        keys = {key.value: value for key, value in case.value}
        if "id" not in keys or (change := changes.get(keys["id"].value)) is None:
            continue
        own = keys.get("expect")
        if isinstance(own, yaml.MappingNode) and own.value:
            for key, _ in own.value:
                if key.value in expect:
                    raise ValueError(f"line {key.start_mark.line + 1} already has {key.value}")
            edits += _set(own, expect, newline)
        elif expect:
            pairs = ", ".join(f"{_key(name)}: {value}" for name, value in expect.items())
            change = {**change, "expect": f"{{{pairs}}}"}
        edits += _set(case, change, newline)

    # Marks count lines as YAML does, and columns in characters.
    starts = [0, *(found.end() for found in re.finditer("\r\n|[\n\r\x85\u2028\u2029]", text))]
    spans = (
        (starts[start.line] + start.column, starts[end.line] + end.column, new)
        for start, end, new in edits
    )
    return spliced(text, spans)


def _set(mapping: yaml.MappingNode, values: Mapping[str, str], newline: str) -> Iterator[_Edit]:
    """New keys go before the second, which keeps `id` first."""
    before = mapping.value[min(1, len(mapping.value) - 1)][0].start_mark
    gap = ", " if mapping.flow_style else newline + " " * before.column
    present = {key.value: (key, value) for key, value in mapping.value}
    added = ""
    for name, new in values.items():
        if name not in present:
            added += f"{_key(name)}: {new}{gap}"
            continue
        key, old = present[name]
        if old.end_mark.line > key.start_mark.line:
            raise ValueError(f"{name} on line {key.start_mark.line + 1} takes several lines")
        if old.start_mark.index < key.end_mark.index:
            raise ValueError(f"{name} on line {key.start_mark.line + 1} is an alias")
        yield key.end_mark, old.end_mark, f": {new}"
    if added:
        yield before, before, added
