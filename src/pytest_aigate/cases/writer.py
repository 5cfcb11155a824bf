"""Writes cases as YAML that a person can review, and that reads back as the same values."""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import yaml

from pytest_aigate.util.text import encodable, printable

_WIDTH = 100
_SHORT_LIST = 60
_RESOLVER: Any = yaml.resolver.Resolver()
# PyYAML follows YAML 1.1 and takes these for text, but our reader or an editor would take them for
# numbers.
_NUMBER_LIKE = re.compile(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?|0o[0-7]+")


def case_file_text(cases: Sequence[Mapping[str, object]], *, comment: str = "") -> str:
    """A whole case file. Keys keep their order; values are JSON values, tuples or dates."""
    heading = "".join(f"# {printable(line)}\n" for line in encodable(comment).splitlines())
    listed = "cases:\n" + "\n".join(yaml_text([case]) for case in cases)
    return f"{heading}\n{listed}" if heading else listed


def yaml_text(value: object, *, null: str = "null") -> str:
    """With `null=""`, None is left blank, since a text field would read `null` as a word."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)  # PyYAML can be built without C
    text: str = yaml.serialize(_node(value, null), Dumper=dumper, allow_unicode=True, width=_WIDTH)
    return text


def _node(value: object, null: str) -> yaml.Node:
    if isinstance(value, Mapping):
        pairs = [(_text(str(key)), _node(entry, null)) for key, entry in value.items()]
        return yaml.MappingNode(_RESOLVER.DEFAULT_MAPPING_TAG, pairs, flow_style=False)
    if isinstance(value, list | tuple):
        entries, is_short = [_node(entry, null) for entry in value], _fits_a_line(value)
        return yaml.SequenceNode(_RESOLVER.DEFAULT_SEQUENCE_TAG, entries, flow_style=is_short)
    if (spelling := null if value is None else _spelling(value)) is None:
        return _text(str(value))
    return yaml.ScalarNode(_RESOLVER.resolve(yaml.ScalarNode, spelling, (True, False)), spelling)


def _fits_a_line(values: Sequence[object]) -> bool:
    if not all(isinstance(value, str | int | float) for value in values):
        return False
    joined = ", ".join(map(str, values))
    return len(joined) <= _SHORT_LIST and "\n" not in joined


def _spelling(value: object) -> str | None:
    """How to write a number or a boolean, or None for other values.

    Floats are written as plain decimals, which every YAML reader takes for numbers.
    """
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float) and math.isfinite(value):
        digits = format(Decimal(repr(value)), "f")
        return digits if "." in digits else f"{digits}.0"
    return None


def _text(text: str) -> yaml.ScalarNode:
    """PyYAML adds quotes by itself where it would read the text as another type."""
    text = encodable(text)
    style = "'" if _NUMBER_LIKE.fullmatch(text) else None
    if "\n" in text:
        # A block that keeps its blank last lines would also keep the gap between two cases.
        style = "|" if text.strip() and not text.endswith("\n\n") else '"'
    if re.search("[\x85\u2028\u2029]", text):
        style = '"'
    return yaml.ScalarNode(_RESOLVER.DEFAULT_SCALAR_TAG, text, style=style)
