"""Validates a value read from YAML, giving text fields the text as it was typed."""

from __future__ import annotations

from copy import copy
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from pytest_aigate.golden.yaml_reader import Map, Seq, YamlError
from pytest_aigate.validation import KeyPath, dotted, flaws, path_in

T = TypeVar("T")


class Invalid(Exception):
    def __init__(self, *errors: YamlError) -> None:
        self.errors = errors


def validate(
    adapter: TypeAdapter[T], holder: Map | Seq, key: str | int, context: object = None
) -> T:
    """Validate `holder[key]`. Where text is wanted and `1.10` or `true` was typed, that is it.

    Doing this here lets every evaluator, a user's too, declare plain `str` fields.
    """
    data: Any = holder
    while True:
        try:
            return adapter.validate_python(data[key], context=context)
        except ValidationError as error:
            before = data
            for found in error.errors():
                if found["type"] == "string_type":
                    data = _as_typed(data, (key, *path_in(data[key], found["loc"])))
            if data is before:
                raise Invalid(*_located(error, data, key)) from None


def _as_typed(container: Any, path: KeyPath) -> Any:
    """A copy with the spelling at `path`; aliases share the original. Unchanged if it has none."""
    step, *rest = path
    old = container[step]
    if rest:
        new = _as_typed(old, tuple(rest))
    else:
        new = old if isinstance(old, str) else container.typed.get(step) or old
    if new is old:
        return container
    container = copy(container)
    container[step] = new
    return container


def _located(error: ValidationError, holder: Any, key: str | int) -> list[YamlError]:
    errors = []
    for flaw in flaws(error, holder[key]):
        container, line = holder, holder.line
        for step in (key, *flaw.path):
            container, line = container[step], container.lines[step]
        shown = flaw.path if isinstance(key, int) else (key, *flaw.path)
        if flaw.message.startswith("unknown key"):
            shown = shown[:-1]
        errors.append(YamlError(line, f"{dotted(shown)}: {flaw.message}".removeprefix(": ")))
    return errors
