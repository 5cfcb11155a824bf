"""The short ways to write an expectation, shared by the checks."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Discriminator, Tag

from pytest_aigate.util.models import Texts

NO_OFF_SWITCH = "false checks nothing; remove the key, or write null to drop a default"
_SWITCHES = {"true", "false", "yes", "no", "on", "off", "all", "any", "none", "null"}


def _names(value: object) -> object:
    """Refuse a single value that is unlikely to be meant as a name, since forbidding it would
    always pass.

    Inside a list, any name is taken as written.
    """
    if isinstance(value, bool) or (isinstance(value, str) and value.lower() in _SWITCHES):
        raise ValueError(
            "this would be read as a name; write a list of names, in which '*' stands for all"
        )
    if isinstance(value, str) and ("," in value or ";" in value):
        raise ValueError("write several names as a list, such as [a, b]")
    return value


Names = Annotated[Texts, BeforeValidator(_names)]
"""The names of tools or documents."""


def or_just(key: str, short: Any, model: type[BaseModel]) -> BeforeValidator:
    """Annotates a model that may be written as just the value of its main key."""

    def expand(value: object) -> object:
        return value if isinstance(value, dict) else {key: value}

    return BeforeValidator(expand, json_schema_input_type=short | model)


def short_for(model: type[BaseModel], key: str, short: Any) -> Any:
    return Annotated[model, or_just(key, short, model)]


def true_or(model: type[BaseModel], key: str = "", short: Any = bool, *, if_false: str = "") -> Any:
    """The model, or `true` for its defaults, or the value of its main `key` if it has one."""

    def expand(value: object) -> object:
        if value is False:
            raise ValueError(f"{if_false}; null drops a file's default" if key else NO_OFF_SWITCH)
        if value is True or isinstance(value, dict | model):
            return {} if value is True else value
        if not key:
            raise ValueError(f"write true, or a mapping with {' or '.join(model.model_fields)}")
        return {key: value}

    return Annotated[model, BeforeValidator(expand, json_schema_input_type=bool | short | model)]


def by_shape(shape: type, if_so: Any, otherwise: Any) -> Any:
    """A union whose member is chosen by the value's type, so that errors name only that one."""
    return Annotated[
        Annotated[if_so, Tag("<this>")] | Annotated[otherwise, Tag("<other>")],
        Discriminator(lambda value: "<this>" if isinstance(value, shape) else "<other>"),
    ]
