"""The one filter that everything written or printed passes through.

Secrets are masked everywhere. Users' text (inputs, replies, reasons) is kept in the journal,
and is left out of shared output when text is hidden.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Literal, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from pytest_aigate.models import Record
from pytest_aigate.text import quoted

MASK = "[masked]"
HIDDEN = "[hidden]"
SHORTEST_SECRET = 6

_CREDENTIAL_NAME = re.compile(
    r"(?i)(?:^|[^a-z])(?:(?:api|access|secret|private)?key|(?:access|auth|api)?token|secret"
    r"|password|passwd|passphrase|credentials?|authorization|auth|cookie|signature|sig|pat)"
    r"(?:$|[^a-z])"
)
# Each pattern starts with a literal, which lets `re` skip through long text.
_SECRET_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"sk-(?<![A-Za-z0-9]sk-)(?=[\w-]*\d)[\w-]{20,}",
        r"gh[pousr]_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"AKIA[A-Z0-9]{16}",
        r"AIza[\w-]{35}",
        r"xox[abprs]-[\w-]{10,}",
        r"eyJ(?<![\w-]eyJ)[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    )
]
_SECRET_AFTER = [
    re.compile(r"(Bearer )(?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*"),
    re.compile(r"(://)[^/\s:@\"]*:[^/\s@\"]+(?=@)"),
]

R = TypeVar("R", bound=BaseModel)
TextPolicy = Literal["auto", "show", "hide"]


class Private(Record):
    """A record that tells the filter which of its fields come from users or releases."""

    text_fields: ClassVar[frozenset[str]] = frozenset()
    """Masked always, and hidden when text is."""
    label_fields: ClassVar[frozenset[str]] = frozenset()
    """Masked always, and never hidden: names, versions, our own messages."""


def names_credential(name: str) -> bool:
    """Whether a variable, header or query parameter of this name holds a secret."""
    return _CREDENTIAL_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)) is not None


def _is_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def _environment_secrets() -> list[str]:
    # Such names also hold switches and paths, which would mask ordinary words.
    return [
        value
        for name, value in os.environ.items()
        if len(value) >= 8 and names_credential(name) and not os.path.isabs(value)
    ]


class Privacy:
    def __init__(
        self, text: TextPolicy = "auto", redactors: Sequence[Callable[..., str | None]] = ()
    ) -> None:
        self.hides_text = text == "hide" or (text == "auto" and _is_ci())
        self._redactors = redactors
        self._secrets: list[str] = []
        self.add_secrets(_environment_secrets())

    def add_secrets(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= SHORTEST_SECRET
            for spelling in (secret, quoted(secret)[1:-1], quote(secret, safe="", errors="replace"))
        }
        self._secrets = sorted({*self._secrets, *spellings}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """Text without secrets, and without what the redaction hooks remove."""
        text = self.mask_secrets(text)
        for redact in self._redactors:
            redacted = redact(text=text)
            text = text if redacted is None else redacted
        return text

    def mask_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        for shape in _SECRET_SHAPES:
            text = shape.sub(MASK, text)
        for shape in _SECRET_AFTER:
            text = shape.sub(rf"\1{MASK}", text)
        return text

    def may_change(self, serialised: str) -> bool:
        """A quick test on a record's JSON, which spares most records the walk through `masked`."""
        return bool(self._redactors) or self.mask_secrets(serialised) != serialised

    def masked(self, record: R) -> R:
        """A record fit for the journal."""
        return _rewrite(record, lambda value: _map_strings(value, self.mask), labels=True)

    def shared(self, record: R, *, hide: bool = False) -> R:
        """A record that `masked` has passed, made fit for logs and report folders."""
        return _rewrite(record, _hidden, labels=False) if hide or self.hides_text else record


def _rewrite(record: R, change: Callable[[Any], Any], *, labels: bool) -> R:
    fields: frozenset[str] = frozenset()
    if isinstance(record, Private):
        fields = record.text_fields | record.label_fields if labels else record.text_fields
    update = {}
    for name, value in record.__dict__.items():
        if name in fields:
            update[name] = change(value)
        elif isinstance(value, BaseModel):
            update[name] = _rewrite(value, change, labels=labels)
        elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
            update[name] = [_rewrite(each, change, labels=labels) for each in value]
    return record.model_copy(update=update) if update else record


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_strings(each, change) for each in value]
    if isinstance(value, dict):
        return {change(key): _map_strings(each, change) for key, each in value.items()}
    return value


def _hidden(value: Any) -> Any:
    if isinstance(value, dict | list):
        return type(value)()
    return value if value is None or value == "" else HIDDEN
