"""Raises cases' versions in their YAML, leaving every other byte of the file as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml

from pytest_aigate.golden.in_place import Edit, case_nodes, spliced

_BYTE_ORDER_MARK = "\ufeff"


def next_version(version: str) -> str:
    """The last number goes up by one: 1 to 2, v9 to v10, 1.09 to 1.10."""
    last = re.search(r"(?<![0-9])[0-9]{1,18}(?=[^0-9]*$)", version)
    if last is None:
        return f"{version}-2"
    number = str(int(last[0]) + 1).zfill(len(last[0]))
    return version[: last.start()] + number + version[last.end() :]


def with_versions(content: bytes, versions: Mapping[str, str]) -> bytes:
    """`versions` is by case id. An alias can defeat this, so read the result before keeping it."""
    whole = content.decode()
    text = whole.removeprefix(_BYTE_ORDER_MARK)
    edits = []
    for case in case_nodes(text):
        entries = {key.value: (key, value) for key, value in case.value}
        if "id" in entries and (version := versions.get(entries["id"][1].value)):
            edits.append(_edit(text, case, entries, version))
    return (whole[: len(whole) - len(text)] + spliced(text, edits)).encode()


def _edit(text: str, case: yaml.MappingNode, entries: dict[str, Any], version: str) -> Edit:
    spelled = version if re.fullmatch(r"\w[\w.-]*", version) else json.dumps(version)
    if "version" in entries:
        written = entries["version"][1]
        return written.start_mark.index, written.end_mark.index, spelled
    names = list(entries)
    follower = entries[names[min(names.index("id") + 1, len(names) - 1)]][0].start_mark
    newline = "\r\n" if text.endswith("\r\n", 0, follower.index - follower.column) else "\n"
    gap = ", " if case.flow_style else newline + " " * follower.column
    return follower.index, follower.index, f"version: {spelled}{gap}"
