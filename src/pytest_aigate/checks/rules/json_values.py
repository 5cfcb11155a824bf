"""Compares values as JSON does: 1 equals 1.0, true is not 1, and key order means nothing."""

from collections.abc import Iterator
from typing import Any

from pytest_aigate.util.text import clip, quoted


def shown(value: object) -> str:
    return clip(quoted(value), 200)


def same(expected: Any, actual: Any, *, subset: bool = False) -> bool:
    return not any(_differences(expected, actual, "", subset))


def mismatch(expected: Any, actual: Any, place: str, *, subset: bool = False) -> str | None:
    """The first difference. With `subset`, objects at any depth may have further keys."""
    for at, wanted, got in _differences(expected, actual, place, subset):
        if wanted is _ABSENT:
            return f"{at} is not expected"
        return f"{at} is {'absent' if got is _ABSENT else shown(got)}, not {shown(wanted)}"
    return None


_ABSENT = object()


def _differences(expected: Any, actual: Any, at: str, subset: bool) -> Iterator[tuple[Any, ...]]:
    """Each place where they differ, with what is wanted and what is there."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected if subset else expected | actual:
            wanted, got = expected.get(key, _ABSENT), actual.get(key, _ABSENT)
            yield from _differences(wanted, got, f"{at}.{key}", subset)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
            yield from _differences(wanted, got, f"{at}[{index}]", subset)
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield at, expected, actual


def identity(value: Any) -> object:
    """Hashable, and equal for values that are the `same`."""
    if isinstance(value, dict):
        return frozenset((key, identity(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(map(identity, value))
    return (bool, value) if isinstance(value, bool) else value


def fields(value: object, name: str = "", *, keys: bool = False) -> Iterator[tuple[str, object]]:
    """Each innermost value but null, after the name of its field. A key itself has no name."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from [("", key)] if keys else ()
            yield from fields(each, key, keys=keys)
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, name, keys=keys)
    elif value is not None:
        yield name, value


def leaves(value: Any, *, keys: bool = False) -> Iterator[str]:
    """The texts and numbers in a value, free of JSON's quotes and escapes."""
    return (str(each) for _, each in fields(value, keys=keys) if not isinstance(each, bool))
