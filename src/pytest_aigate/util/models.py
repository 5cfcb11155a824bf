"""Base models and field types for what users write and for what is stored."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Generic, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

from pytest_aigate.util.text import suggestion

T = TypeVar("T")


class Strict(BaseModel):
    """Something a user writes: an unknown key is an error that suggests the right one."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        """Adds the fields' docstrings. `use_attribute_docstrings` would slow every start."""
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for name, text in _field_docstrings(cls):
            if field := cls.model_fields.get(name):
                properties.get(_documented_name(name, field), {}).setdefault("description", text)
        return schema

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_keys(cls, value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError as error:
            raise _with_suggestions(error, cls) from None


def _documented_name(name: str, field: FieldInfo) -> str:
    """Of a key that has synonyms, only the first name is shown anywhere."""
    names = field.validation_alias
    return str(names.choices[0]) if isinstance(names, AliasChoices) else field.alias or name


def _field_docstrings(model: type[Strict]) -> Iterator[tuple[str, str]]:
    for each in model.__mro__[: model.__mro__.index(Strict)]:
        with suppress(OSError, TypeError, SyntaxError):  # it may have no source
            definition: Any = ast.parse(textwrap.dedent(inspect.getsource(each))).body[0]
            for statements in pairwise(definition.body):
                match statements:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        yield name, inspect.cleandoc(text)


def _with_suggestions(error: ValidationError, model: type[BaseModel]) -> ValidationError:
    keys = [_documented_name(name, field) for name, field in model.model_fields.items()]
    details: list[Any] = []
    for found in error.errors():
        kind, message = found["type"], found["msg"]
        if kind == "extra_forbidden" and len(found["loc"]) == 1:
            key = str(found["loc"][0])
            kind, message = "unknown_key", f"unknown key '{key}'; {suggestion(key, keys)}"
        custom = PydanticCustomError(kind, "{message}", {"message": message})
        details.append({"type": custom, "loc": found["loc"], "input": found["input"]})
    return ValidationError.from_exception_data(error.title, details)


class Record(BaseModel):
    """Something the product stores. A reader ignores keys that a later release added."""

    model_config = ConfigDict(
        defer_build=True,
        ser_json_inf_nan="strings",
        # An alias is the stored name of a field that the code calls something else.
        serialize_by_alias=True,
        validate_by_name=True,
    )


@dataclass(frozen=True)
class Key(Generic[T]):
    """A typed key that an evaluator adds: a modifier under `expect`, or a table in gate.toml."""

    name: str
    type: Any
    description: str = ""

    @cached_property
    def adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.type)


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number")
    return value


PASS_MARK_NAMES = AliasChoices("min_score", "min", "threshold", "pass_score")
CRITERIA_NAMES = AliasChoices("criteria", "criterion", "description", "text")

AnyCase = BeforeValidator(_lower)
"""Annotates a `Literal` of lower-case words so that `High` is read as `high`."""

Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=Text | list[Text])]
SomeTexts = Annotated[Texts, Field(min_length=1)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_boolean)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_boolean)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_boolean)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]


_TIME_OF_DAY = re.compile(r"[T ]\d{1,2}:\d\d.*")
_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def _day(value: object) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    text = _TIME_OF_DAY.sub("", str(value)[:80].strip())
    with suppress(ValueError):
        return date.fromisoformat(text)
    words = " ".join(re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    readings = set()
    for each in _FORMATS:
        with suppress(ValueError):
            readings.add(datetime.strptime(words, each).date())
    if len(readings) > 1:
        raise ValueError("could be {} or {}; write the one you mean".format(*sorted(readings)))
    if not readings:
        raise ValueError("not a date; write it as YYYY-MM-DD")
    return readings.pop()


Day = Annotated[date, BeforeValidator(_day)]
"""A date, as people type one."""
