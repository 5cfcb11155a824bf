"""Validates a value read from YAML, giving text fields the text as it was typed."""

from copy import copy
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from pytest_aigate.util.validation import Flaw, KeyPath, flaws, path_in
from pytest_aigate.util.yaml_reader import Map, Seq, YamlError, merged

T = TypeVar("T")
_MOST_VALUES = 100_000  # pydantic may build an error for every one of them


class Invalid(Exception):
    def __init__(self, *errors: YamlError) -> None:
        self.errors = errors


def validate(
    adapter: TypeAdapter[T], holder: Map | Seq, key: str | int, context: object = None
) -> T:
    """Validate `holder[key]`. A text field in which `1.10` or `true` was typed gets that text.

    Doing this here lets every evaluator, a user's too, declare plain `str` fields.
    """
    data: Any = holder
    if getattr(data[key], "inside", 0) > _MOST_VALUES:
        message = f"over {_MOST_VALUES:,} values, with aliases expanded; give large data as text"
        raise Invalid(YamlError(holder.lines[key], message))
    # Take out the one case, so that `_as_typed` need not copy the whole list.
    if isinstance(holder, Seq):
        data = merged(holder.line)
        data[key], data.lines[key] = cast(Any, holder)[key], holder.lines[key]
    while True:
        try:
            return adapter.validate_python(data[key], context=context)
        except ValidationError as error:
            wanting_text = (each for each in error.errors() if each["type"] == "string_type")
            paths = [(key, *path_in(data[key], each["loc"])) for each in wanting_text]
            if (retyped := _as_typed(data, paths)) is data:
                raise Invalid(*_located(error, data, key)) from None
            data = retyped


def _as_typed(container: Any, paths: list[KeyPath]) -> Any:
    """The container with the values at `paths` replaced by their text as it was typed.

    It is a copy, since YAML aliases share the original. If nothing changes, it is the container
    itself.
    """
    if not isinstance(container, Map | Seq):
        return container
    below: dict[Any, list[KeyPath]] = {}
    for step, *rest in filter(None, paths):
        below.setdefault(step, []).append(tuple(rest))
    result: Any = container
    for step, rests in below.items():
        old = container[step]
        new = container.typed.get(step) or _as_typed(old, rests)
        if new is not old:
            result = copy(container) if result is container else result
            result[step] = new
    return result


def _located(error: ValidationError, holder: Any, key: str | int) -> list[YamlError]:
    errors = []
    for flaw in flaws(error, holder[key]):
        container, line = holder, holder.line
        for step in (key, *flaw.path):
            container, line = container[step], container.lines[step]
        shown = flaw.path if isinstance(key, int) else (key, *flaw.path)
        if flaw.names_its_key:
            shown = shown[:-1]
        errors.append(YamlError(line, str(Flaw(shown, flaw.message))))
    return errors
