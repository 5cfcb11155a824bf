"""Finds the citations in an answer."""

from __future__ import annotations

import re

_MARK = re.compile(r"\[([^\[\]\n]{1,200})\](?!\()|【([^【】\n]{1,200})】")
_ID = re.compile(r"\^?([\w][\w./:#-]*)")


def cited(text: str) -> list[str]:
    """The ids in marks such as `[returns-policy]`, `[1, 2]` and `【3】`. A link is not one."""
    ids = []
    for mark in _MARK.finditer(text):
        parts = [_ID.fullmatch(part.strip()) for part in re.split("[,;，]", mark[1] or mark[2])]
        if all(parts):
            ids += [part[1] for part in parts if part]
    return ids
