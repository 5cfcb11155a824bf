"""JSONPath, checked where a user writes it."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

if TYPE_CHECKING:
    from jsonpath import CompoundJSONPath, JSONPath


@lru_cache(maxsize=4096)
def _compiled(path: str) -> JSONPath | CompoundJSONPath:
    import jsonpath

    try:
        return jsonpath.compile(path)
    except (jsonpath.JSONPathError, RecursionError) as error:
        reason = error.args[0] if error.args else "too deep"
        raise ValueError(f"not a JSONPath ({reason}); write it like $.data.answer") from None


def valid(path: str) -> str:
    _compiled(path)
    return path


JsonPath = Annotated[str, AfterValidator(valid)]


def is_singular(path: str) -> bool:
    """Whether it can match one value at most."""
    singular = getattr(_compiled(path), "singular_query", None)  # a union of paths has none
    return bool(singular and singular())


def find(path: str, data: Any) -> list[Any]:
    if isinstance(data, str):  # the library would parse it as a JSON document
        return [data] if path.strip() == "$" else []
    return _compiled(path).findall(data)
