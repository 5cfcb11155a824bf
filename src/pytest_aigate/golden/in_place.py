"""For changing cases in their file, with every other character left as its author typed it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import yaml

from pytest_aigate.yaml_reader import LOADER

Edit = tuple[int, int, str]
"""The text between two positions, and what replaces it."""


def case_nodes(text: str) -> Iterator[yaml.MappingNode]:
    for node in yaml.compose_all(text, LOADER):
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == "cases"), node)
        entries = node.value if isinstance(node, yaml.SequenceNode) else [node]
        yield from (each for each in entries if isinstance(each, yaml.MappingNode))


def spliced(text: str, edits: Iterable[Edit]) -> str:
    parts, done = [], 0
    for start, end, new in sorted(edits):
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])
