"""Takes secrets and personal data out of an event, which is about to enter version control."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from pytest_aigate.evaluators.personal_data import find_personal_data
from pytest_aigate.feedback.events import snake_case
from pytest_aigate.privacy import MASK, Privacy, names_credential
from pytest_aigate.text import quoted

MAX_DEPTH = 40
# A field's name gives away what has no shape of its own.
_PERSONAL_FIELD = re.compile(
    r"(?:^|_)(?:(?:first|last|full|given|family|sur|display|user|customer)_?(?P<name>name)"
    r"|(?P<ip>ip(?:_address)?)|(?P<email>e_?mail(?:_address)?)"
    r"|(?P<phone>(?:tele)?phone|mobile)(?:_number)?"
    r"|(?P<address>address(?:_?line)?_?\d?|street)|(?P<birth_date>dob|date_of_birth|birth_?date)"
    r"|(?P<national_id>ssn|passport(?:_number)?)|(?P<card>card_number|cvv|cvc))$"
)


class Masker:
    """One for each event: a value gets the same placeholder throughout it, and no other does."""

    def __init__(self, privacy: Privacy) -> None:
        self._privacy = privacy
        self._placeholders: dict[str, dict[str, str]] = {}

    def mask(self, value: Any, depth: int = 0, hidden_as: str | None = None) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"nested over {MAX_DEPTH} levels deep; flatten it")
        if isinstance(value, dict):
            return {
                self._text(key): self.mask(each, depth + 1, _kind_of_field(key, each) or hidden_as)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.mask(each, depth + 1, hidden_as) for each in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        text = str(value)
        if text[0] in "{[" and not hidden_as:  # tools' arguments and results are often JSON text
            with suppress(ValueError):
                inner = from_json(text)
                masked = self.mask(inner, depth + 1)
                return self._text(text if masked == inner else quoted(masked))
        if hidden_as == "secret":
            return MASK
        masked = self._text(text)
        if hidden_as and not re.fullmatch(r"<[\w-]+>", masked):
            return self._placeholder(hidden_as, text)
        return value if masked == text else masked

    def _text(self, text: str) -> str:
        text, parts, done = self._privacy.mask(text), [], 0
        for found in find_personal_data(text):
            parts += [text[done : found.start], self._placeholder(found.kind, found.value)]
            done = found.end
        return "".join([*parts, text[done:]])

    def _placeholder(self, kind: str, value: str) -> str:
        known = self._placeholders.setdefault(kind, {})
        return known.setdefault(value, f"<{kind}-{len(known) + 1}>" if known else f"<{kind}>")


def _kind_of_field(name: str, value: object) -> str | None:
    if names_credential(name) and name.lower() != "key" and not isinstance(value, dict):
        return "secret"
    found = _PERSONAL_FIELD.search(snake_case(name))
    return found.lastgroup if found else None
