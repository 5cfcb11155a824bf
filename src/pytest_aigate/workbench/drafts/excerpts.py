"""Takes one case out of its file, so that an edit to it need not parse thousands of others."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import yaml

from pytest_aigate.cases.case import Case
from pytest_aigate.run.loading import Project
from pytest_aigate.tools.yaml_edit import cut_at_cases
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_bytes
from pytest_aigate.workbench.drafts.writing import cases_in

_ANCHOR = re.compile(rb"(?<!\w)&\S")


class Excerpt(NamedTuple):
    text: bytes
    """A valid file of cases, in which the case is on its own line number."""
    put_back: Callable[[bytes], bytes]
    """From the edited text to the whole file."""


class Excerpts:
    def __init__(self, project: Project, hashes: Mapping[str, str]) -> None:
        """`hashes` are those of the cases as their files now have them, by id."""
        self._project, self._hashes = project, hashes
        self._parts: dict[Path, dict[str | None, bytes]] = {}
        """Each file's text, by case. Its header comes first, under None."""

    def of(self, case: Case) -> Excerpt:
        """The file's header and this case, if that reads the same alone. Else the whole file."""
        content = read_bytes(case.path)
        with suppress(ValueError, KeyError, yaml.YAMLError, ConfigError):
            parts = self._parts.get(case.path, {})
            if b"".join(parts.values()) != content:
                head, texts = cut_at_cases(content)
                parts = self._parts[case.path] = {None: head, **dict(texts)}
            excerpt = _excerpt(parts, case.id)
            # Through an anchor, an edit can change other cases.
            if b"".join(parts.values()) == content and not _ANCHOR.search(excerpt.text):
                [alone] = cases_in(self._project, {case.path: excerpt.text})
                if alone.hash == self._hashes[case.id]:
                    return excerpt
        return Excerpt(content, lambda edited: edited)


def _excerpt(parts: dict[str | None, bytes], case_id: str) -> Excerpt:
    earlier = takewhile(lambda name: name != case_id, list(parts)[1:])
    opening = parts[None] + b"\n" * sum(parts[name].count(b"\n") for name in earlier)

    def put_back(edited: bytes) -> bytes:
        parts[case_id] = edited.removeprefix(opening)
        return b"".join(parts.values())

    return Excerpt(opening + parts[case_id], put_back)
