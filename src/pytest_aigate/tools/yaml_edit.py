"""Sets keys of cases in a YAML file, and leaves every other character as its author typed it."""

import codecs
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import yaml

from pytest_aigate.util.text import quoted
from pytest_aigate.util.yaml_reader import LOADER, Map, Seq, read_yaml

_Edit = tuple[yaml.Mark, yaml.Mark, str]


def flow_text(holder: Map | Seq, key: Any) -> str:
    """A value from our reader on one line, with numbers spelled as they were typed."""
    value = holder[key]
    if isinstance(value, Map):
        return "{" + ", ".join(f"{_key(name)}: {flow_text(value, name)}" for name in value) + "}"
    if isinstance(value, Seq):
        return "[" + ", ".join(flow_text(value, index) for index in range(len(value))) + "]"
    return holder.typed.get(key, quoted(value))


def one_line(value: Any) -> str:
    """Any JSON value, spelled as `flow_text` spells what was read."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)}: {one_line(each)}" for k, each in value.items()) + "}"
    return "[" + ", ".join(map(one_line, value)) + "]" if isinstance(value, list) else quoted(value)


def written_cases(content: bytes) -> dict[str, Map]:
    """Each case of a file as it is written, by its id."""
    documents = read_yaml(content).documents
    holders = (each.get("cases", each) if isinstance(each, Map) else each for each in documents)
    entries = (case for each in holders for case in (each if isinstance(each, Seq) else [each]))
    cases = (case for case in entries if isinstance(case, Map) and "id" in case)
    return {case.typed.get("id", case["id"]): case for case in cases}


def _key(name: str) -> str:
    return name if name.isidentifier() else quoted(name)


def edited(
    content: bytes, changes: Mapping[str, Mapping[str, str]], expect: Mapping[str, str]
) -> bytes:
    """The file with `changes` set on each case, by id, and `expect` added to those cases.

    Values are YAML. Raises ValueError. An alias can spread an edit to other cases, so read the
    result before keeping it.
    """
    edits: list[_Edit] = []
    for name, case in _case_nodes(content):
        if (change := changes.get(name)) is None:
            continue
        _, own = _entries(case).get("expect", (None, None))
        if isinstance(own, yaml.MappingNode) and own.value:
            for key, _ in own.value:
                if key.value in expect:
                    raise ValueError(f"line {key.start_mark.line + 1} already has {key.value}")
            edits += _set(own, expect)
        elif expect:
            pairs = ", ".join(f"{_key(name)}: {value}" for name, value in expect.items())
            change = {**change, "expect": f"{{{pairs}}}"}
        edits += _set(case, change)
    return _applied(content, edits)


def with_checks(content: bytes, case_id: str, checks: Mapping[str, str]) -> bytes:
    """The file with these in place of one case's own `expect`. Values are YAML on one line."""
    case = dict(_case_nodes(content)).get(case_id)
    if case is None:
        raise ValueError(f"it has no case '{case_id}'")
    pairs = [f"{_key(name)}: {value}" for name, value in checks.items()]
    flow = f"{{{', '.join(pairs)}}}"
    if "expect" not in _entries(case):
        return _applied(content, _set(case, {"expect": flow}))
    key, last = _entries(case)["expect"]
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    if last.start_mark.index < key.end_mark.index:
        raise ValueError(f"expect on line {key.start_mark.line + 1} holds an alias")
    gap = "\n" + " " * (key.start_mark.column + 2)
    new = ":" + "".join(gap + pair for pair in pairs) if pairs and not case.flow_style else ""
    ending = "\n" if last.end_mark.column == 0 else ""  # a block of text ends its line
    return _applied(content, [(key.end_mark, last.end_mark, (new or f": {flow}") + ending)])


def without_cases(content: bytes, case_ids: Container[str]) -> bytes:
    """The file without these cases and the comments above them.

    Raises ValueError. Read the result before keeping it, as for `edited`.
    """
    head, cases = cut_at_cases(content)
    return head + b"".join(text for name, text in cases if name not in case_ids)


def cut_at_cases(content: bytes) -> tuple[bytes, list[tuple[str, bytes]]]:
    """What precedes the first case, and each case's id and lines. Raises ValueError."""
    text = content.decode("utf-8-sig")
    lines = re.split("(?<=[\n\x85\u2028\u2029])|(?<=\r)(?!\n)", text)
    cases = list(_case_nodes(content))
    starts: list[int] = []
    for _, case in cases:
        start = case.start_mark.line
        if not lines[start].lstrip().startswith("- "):
            raise ValueError(f"the case on line {start + 1} does not start with a dash")
        while starts and lines[start - 1].lstrip().startswith("#"):
            start -= 1
        starts.append(start)
    parts = ["".join(lines[start:end]).encode() for start, end in pairwise([*starts, len(lines)])]
    head = content.removesuffix(b"".join(parts))
    return head, [(name, part) for (name, _), part in zip(cases, parts, strict=True)]


def _applied(content: bytes, edits: Iterable[_Edit]) -> bytes:
    """A line break in an edit is written as the file writes its own."""
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    text = content.decode(encoding)
    # Marks count lines as YAML does, and columns in characters.
    starts = [0, *(found.end() for found in re.finditer("\r\n|[\n\r\x85\u2028\u2029]", text))]
    parts, done, newline = [], 0, "\r\n" if "\r\n" in text else "\n"
    for start, end, new in sorted(edits, key=lambda edit: (edit[0].index, edit[1].index)):
        parts += [text[done : starts[start.line] + start.column], new.replace("\n", newline)]
        done = starts[end.line] + end.column
    return "".join([*parts, text[done:]]).encode(encoding)


def _set(mapping: yaml.MappingNode, values: Mapping[str, str]) -> Iterator[_Edit]:
    """Edits that set these keys. A new key goes after `id`, or else after the first key."""
    present = _entries(mapping)
    names = list(present)
    after = names.index("id") if "id" in names else 0
    before = mapping.value[min(after + 1, len(names) - 1)][0].start_mark
    gap = ", " if mapping.flow_style else "\n" + " " * before.column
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


def _entries(mapping: yaml.MappingNode) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    return {key.value: (key, value) for key, value in mapping.value}


def _case_nodes(content: bytes) -> Iterator[tuple[str, yaml.MappingNode]]:
    """Each case after its id, which is empty if the case has none of its own."""
    for node in yaml.compose_all(content.decode("utf-8-sig"), LOADER):
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == "cases"), node)
        for case in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if isinstance(case, yaml.MappingNode):
                yield next((name.value for key, name in case.value if key.value == "id"), ""), case
