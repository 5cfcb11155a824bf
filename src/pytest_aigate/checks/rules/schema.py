"""The `json_schema` check. Every `$ref` is resolved when cases are collected, from files alone."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from datetime import datetime
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import JsonValue, PlainSerializer, PlainValidator, ValidationInfo

from pytest_aigate.checks import patterns
from pytest_aigate.checks.rules.structure import StructureCheck
from pytest_aigate.util.text import clip, quoted
from pytest_aigate.util.yaml_reader import YamlError, read_yaml

_KEYWORDS_WITHOUT_A_VALIDATOR = {"then", "else", "minContains", "maxContains", "definitions"}
_KEYWORDS_OF_SOME_DRAFTS = {
    *("additionalItems", "dependencies", "dependentRequired", "dependentSchemas", "prefixItems"),
    *("unevaluatedItems", "unevaluatedProperties", "const", "contains", "if", "propertyNames"),
}


class Schema(NamedTuple):
    validator: Any
    content: JsonValue
    """The schema and the files that it refers to, so that a change to any changes the case's hash.
    """


def _written(value: object, info: ValidationInfo) -> Schema:
    context = info.context or {}
    folders = [Path(context.get(name, ".")).absolute() for name in ("folder", "root")]
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = _parse(value.encode(), ".json")
    if isinstance(value, str):
        if "://" in value:
            raise ValueError("a schema is never fetched; save it as a file beside the cases")
        path = next((each / value for each in folders if os.path.isfile(each / value)), None)
        if path is None:
            raise ValueError("no such file beside this one or beside gate.toml; correct the path")
        value, folders = _parse(_content(path), path.suffix), [path.parent]
    if not isinstance(value, dict):
        raise ValueError("write a schema as a mapping, or the name of its file")
    text = quoted(value)
    if '"$ref"' in text:  # the files that it refers to may have changed since it was last built
        files, schema = _with_files(text, folders[0])
        if all(_content(path) == content for path, content in files.items()):
            return schema
        _with_files.cache_clear()
    return _with_files(text, folders[0])[1]


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"{path.name}: {error.strerror}; correct the path") from None


def _parse(content: bytes, suffix: str) -> Any:
    try:
        if suffix.lower() in (".yaml", ".yml"):
            return next(iter(read_yaml(content).documents), None)
        return json.loads(content, parse_constant=_refuse_constant)
    except YamlError as error:
        raise ValueError(f"line {error.line} of the schema: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the schema is not JSON ({error}); correct it") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is no number")


@lru_cache(maxsize=1024)
def _with_files(text: str, folder: Path) -> tuple[dict[Path, bytes], Schema]:
    from urllib.request import url2pathname

    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.jsonschema import specification_with

    schema = json.loads(text)
    draft: Any = Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        draft = validators.validator_for(schema, draft)
    specification = specification_with(draft.ID_OF(draft.META_SCHEMA) or "")
    files: dict[Path, bytes] = {}
    resources: dict[str, Any] = {}

    def retrieve(uri: str) -> Any:
        if uri not in resources:
            if not uri.startswith("file:///"):
                raise ValueError("a schema is never fetched; save it as a file, and refer to that")
            path = Path(url2pathname(urlsplit(uri).path))
            files[path] = _content(path)
            add(uri, _parse(files[path], path.suffix))
        return resources[uri]

    def add(uri: str, contents: Any) -> None:
        _check_syntax(draft, contents)
        resources[uri] = specification.create_resource(contents)

    base = (folder / "_").as_uri()
    add(base, schema)
    if not schema.keys() & draft.VALIDATORS.keys():
        raise ValueError("this schema accepts anything; give it a type, required or properties")
    registry = Registry(retrieve=retrieve).with_resource(base, resources[base])  # type: ignore[call-arg]
    _check_meaning(draft, specification, registry.resolver(base), schema)
    # With a base, references to files resolve; with no `retrieve`, nothing can be fetched.
    own = {key: each for key, each in schema.items() if key != "$schema"}
    resources[base] = specification.create_resource(own)
    validator = _timed(draft)(
        {"$ref": base} if files else own,
        registry=Registry().with_resources(resources.items()).crawl(),
        format_checker=_formats(),
    )
    try:
        validator.is_valid({})
    except RecursionError:
        raise ValueError("a $ref leads back to itself; point it at another part") from None
    referred = [each.contents for uri, each in resources.items() if uri != base]
    return files, Schema(validator, schema | {"x-files": referred} if referred else schema)


def _check_syntax(draft: Any, schema: Any) -> None:
    from jsonschema import SchemaError

    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        problem = clip(error.message, 200)
        types = error.instance if isinstance(error.instance, list) else [error.instance]
        if error.json_path.endswith(".type") and None in types:
            problem = 'the type null is text; write "null" in quotes'
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {problem}") from None


def _check_meaning(draft: Any, specification: Any, resolver: Any, root: Any) -> None:
    """Refuse misspelt keywords and broken references now.

    A validator would ignore the first, and find the second only after a call has been paid for.
    """
    from referencing.exceptions import Unresolvable

    keywords = {*draft.VALIDATORS, *_KEYWORDS_WITHOUT_A_VALIDATOR}
    pending, seen = [(root, resolver)], set()
    while pending:
        schema, resolver = pending.pop()
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        for key in schema.keys() - keywords - draft.META_SCHEMA["properties"].keys():
            if not key.startswith("x-") and (close := get_close_matches(key, keywords, 1, 0.8)):
                raise ValueError(f"unknown keyword '{key}'; did you mean '{close[0]}'?")
        if foreign := sorted(schema.keys() & _KEYWORDS_OF_SOME_DRAFTS - keywords):
            raise ValueError(
                f"this draft of JSON Schema ignores '{foreign[0]}'; name the right one in $schema"
            )
        for pattern in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
            patterns.valid(pattern)
        resolver = resolver.in_subresource(specification.create_resource(schema))
        pending += [(each, resolver) for each in specification.subresources_of(schema)]
        if reference := schema.get("$ref") or schema.get("$dynamicRef"):
            try:
                found = resolver.lookup(reference)
            except Unresolvable as error:
                cause = error.__cause__ and error.__cause__.__cause__
                why = cause if isinstance(cause, ValueError) else "nothing is there; correct it"
                raise ValueError(f"$ref {reference}: {why}") from None
            pending.append((found.contents, found.resolver))


@cache
def _timed(draft: Any) -> Any:
    """The draft, with its patterns run under the time limit."""
    from jsonschema import ValidationError, validators

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and patterns.search(wanted, value) is None:
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def matching(pattern: str, value: Any) -> list[str]:
        names = value if isinstance(value, dict) else ()
        return [name for name in names if patterns.search(pattern, name) is not None]

    def by_pattern(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[Any]:
        for pattern, part in wanted.items():
            for name in matching(pattern, value):
                yield from validator.descend(value[name], part, path=name)

    def additional(validator: Any, wanted: Any, value: Any, schema: Any) -> Any:
        known = list(schema.get("properties", ()))
        for pattern in schema.get("patternProperties", ()):
            known += matching(pattern, value)
        schema = {"properties": set(known)}
        return draft.VALIDATORS["additionalProperties"](validator, wanted, value, schema)

    own = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": additional}
    return validators.extend(draft, own)  # type: ignore[no-untyped-call]


@cache
def _formats() -> Any:
    """Checks a fixed set of formats. The library's own set varies with what else is installed."""
    from jsonschema import FormatChecker

    checker = FormatChecker(("date", "email", "ipv4", "ipv6", "uuid"))

    checker.checks("date-time", ValueError)(_is_a_time)
    checker.checks("uri", ValueError)(_is_a_uri)
    return checker


def _is_a_time(text: object) -> bool:
    """A format says nothing of a value that is not text."""
    return not isinstance(text, str) or (":" in text and bool(datetime.fromisoformat(text.upper())))


def _is_a_uri(text: object) -> bool:
    return not isinstance(text, str) or bool(urlsplit(text).scheme and " " not in text)


class JsonSchema(StructureCheck[Schema]):
    key = "json_schema"
    expects = Annotated[
        Schema,
        PlainValidator(_written, json_schema_input_type=str | dict[str, Any]),
        PlainSerializer(lambda schema: schema.content),
    ]
    description = "The structured output fits this JSON Schema, or the one in this file."

    def problems(self, expected: Schema, data: Any) -> Iterator[tuple[str, str]]:
        for error in expected.validator.iter_errors(data):
            yield self.key, f"{error.json_path}: {clip(error.message, 300)}"
