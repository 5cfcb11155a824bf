"""JSON Schemas of case files and gate.toml, for editors.

They accept all that the readers do, but for the synonyms of a key, which are not documented.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from pytest_aigate.cases.case import Dataset, Defaults, WrittenCase
from pytest_aigate.cases.expect import HARD, ExpectReader
from pytest_aigate.config.settings import Tables
from pytest_aigate.gate.policy import WrittenRule, rule_keys
from pytest_aigate.records.metrics import CORE_METRICS, Metric
from pytest_aigate.run.extensions import Extensions
from pytest_aigate.util.models import AnyCase, as_list

Schema = dict[str, Any]

FOLDER = Path(".schemas")
CASES_FILE, GATE_FILE = "aigate-cases.json", "aigate-gate.json"
_DRAFT = "http://json-schema.org/draft-07/schema#"  # the newest that the common editors all know
_NULL = {"type": "null"}
_EXTENDS = {"type": "string", "description": "The release whose keys this one starts from."}
_FALSE = {"const": False}
_VARIABLE = {"type": "string", "pattern": r"\$\{\w+\}"}


def schema_files(extensions: Extensions, metrics: Iterable[Metric] = ()) -> dict[str, str]:
    """The text of each, by file name. `metrics` are those that only this project's cases have."""
    schemas = {CASES_FILE: cases_schema(extensions), GATE_FILE: gate_schema(extensions, metrics)}
    return {name: json.dumps(schema, indent=1) + "\n" for name, schema in schemas.items()}


def _any_case(words: Iterable[str]) -> Schema:
    """A schema for these words in any letter case. JSON Schema's patterns have no flag for it."""
    spelled = ("".join(map(_either_case, word)) for word in words)
    return {"type": "string", "pattern": rf"^\s*({'|'.join(spelled)})\s*$"}


def _either_case(letter: str) -> str:
    return f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else re.escape(letter)


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _table(properties: Mapping[str, Schema], **more: Any) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def _by_name(each: Schema, description: str) -> Schema:
    return {"type": "object", "additionalProperties": each, "description": description}


class _AsRead(GenerateJsonSchema):
    """Loosens pydantic's schemas to what its validation really accepts, such as "5" for 5."""

    also: tuple[Schema, ...] = ()
    """More schemas to allow in place of any single value."""

    def _or(self, *schemas: Schema) -> Schema:
        return {"anyOf": [*schemas, *self.also]}

    def float_schema(self, schema: Any) -> Schema:
        quoted = {"type": "string", "pattern": r"^\s*[-+]?[\d_.]+([eE][-+]?\d+)?\s*$"}
        return self._or(super().float_schema(schema), quoted)

    def int_schema(self, schema: Any) -> Schema:
        quoted = {"type": "string", "pattern": r"^\s*[-+]?[\d_]+(\.0*)?\s*$"}
        return self._or(super().int_schema(schema), quoted)

    def bool_schema(self, schema: Any) -> Schema:
        if schema.get("strict"):
            return super().bool_schema(schema)
        words = ("true", "false", "yes", "no", "on", "off", "y", "n", "t", "f", "0", "1")
        bit = {"type": "integer", "minimum": 0, "maximum": 1}
        return self._or({"type": "boolean"}, _any_case(words), bit)

    def function_before_schema(self, schema: Any) -> Schema:
        inner, function = super().function_before_schema(schema), schema["function"]["function"]
        if function is as_list and "items" in inner:
            return {"anyOf": [inner, inner["items"]]}
        if function is AnyCase.func and "enum" in inner:
            return self._or(
                inner, _any_case(each for each in inner["enum"] if isinstance(each, str))
            )
        if inner.get("type") == "string" and "json_schema_input_schema" not in schema:
            return inner | {"type": ["string", "number", "boolean"]}  # it makes text of them
        return inner

    def date_schema(self, schema: Any) -> Schema:
        return {"type": ["string", "integer"]}  # in any of the spellings that people type

    def tagged_union_schema(self, schema: Any) -> Schema:
        """Use `anyOf`, since the loosened members can overlap, which `oneOf` forbids."""
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}  # a plugin's type that pydantic cannot describe

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _AsReadFromYaml(_AsRead):
    def str_schema(self, schema: Any) -> Schema:
        """Where text is wanted, `1.10` and `true` are the text that was typed."""
        return super().str_schema(schema) | {"type": ["string", "number", "boolean", "null"]}


class _AsReadFromToml(_AsRead):
    also = (_VARIABLE,)


class _AsReadFromProfile(_AsReadFromToml):
    def field_is_required(self, field: Any, total: bool) -> bool:
        return False  # the rest of the file may hold it


def _generate(
    types: Mapping[str, Any], generator: type[GenerateJsonSchema], prefix: str = ""
) -> tuple[dict[str, Schema], dict[str, Schema]]:
    """The schema of each type, and the definitions that they share."""
    schemas, shared = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(each)) for name, each in types.items()],
        ref_template=f"#/$defs/{prefix}{{model}}",
        schema_generator=generator,
    )
    definitions = {prefix + name: each for name, each in shared.get("$defs", {}).items()}
    return {name: schema for (name, _), schema in schemas.items()}, definitions


def _target(schema: Schema, definitions: Mapping[str, Schema]) -> Schema:
    return definitions[schema["$ref"].rpartition("/")[2]]


def cases_schema(extensions: Extensions) -> Schema:
    keys = ExpectReader(extensions.evaluators).keys
    models = {":case": WrittenCase, ":defaults": Defaults, ":dataset": Dataset}
    schemas, definitions = _generate(
        models | {name: key.type for name, key in keys.items()}, _AsReadFromYaml
    )
    check = {"enum": list(extensions.evaluators)}
    schemas[HARD.name] = {"anyOf": [{"type": "boolean"}, check, {"type": "array", "items": check}]}
    definitions["expect"] = _table(
        {  # null drops a check that the file's defaults give
            name: {"anyOf": [schemas[name], _NULL], "description": key.description}
            for name, key in keys.items()
        }
    )
    for name in ("WrittenCase", "WrittenTurn", "Defaults"):
        properties = definitions[name]["properties"]
        properties["expect"] = _ref("expect") | {"description": properties["expect"]["description"]}
    cases = {"type": "array", "items": {"anyOf": [schemas[":case"], _NULL]}}
    file = _table(
        {
            "dataset": schemas[":dataset"] | {"description": "Names and versions these cases."},
            "defaults": schemas[":defaults"] | {"description": "Keys for every case of the file."},
            "cases": cases | {"description": "The golden cases."},
        },
        patternProperties={"^(x-|_)": {"description": "Not read: a place for YAML anchors."}},
    )
    return {
        "$schema": _DRAFT,
        "title": "pytest-aigate cases",
        "anyOf": [file, cases, schemas[":case"], _NULL],
        "$defs": definitions,
    }


def gate_schema(extensions: Extensions, metrics: Iterable[Metric] = ()) -> Schema:
    whole, definitions = _tables(extensions, _AsReadFromToml, "")
    profile, more = _tables(extensions, _AsReadFromProfile, "Profile")
    whole["profiles"] = _by_name(_table(profile), "Laid over the rest by --aigate-profile=NAME.")
    known = CORE_METRICS | {metric.name: metric for metric in metrics}
    for each in extensions.evaluators.values():
        known |= {metric.name: metric for metric in (each.score_metric, *each.all_metrics)}
    return {
        "$schema": _DRAFT,
        "title": "pytest-aigate gate.toml",
        **_table(whole),
        "$defs": definitions | more | _policy(known),
    }


def _tables(
    extensions: Extensions, generator: type[GenerateJsonSchema], prefix: str
) -> tuple[dict[str, Schema], dict[str, Schema]]:
    kinds = extensions.release_kinds
    schemas, definitions = _generate(
        {":tables": Tables, ":rule": WrittenRule}
        | {f"kind:{name}": kind.settings_model for name, kind in kinds.items()}
        | {name: table.type for name, table in extensions.tables.items()},
        generator,
        prefix,
    )
    tables = dict(_target(schemas[":tables"], definitions)["properties"])
    for name, table in extensions.tables.items():
        tables[name] = schemas[name] | {"description": table.description}
    limits, run = (_target(tables[name], definitions)["properties"] for name in ("budget", "run"))
    # `false` turns it off.
    for keys, name in [(run, "baseline"), *((limits, name) for name in limits)]:
        keys[name] = {"anyOf": [keys[name], _FALSE], "description": keys[name]["description"]}

    releases = []
    for name in kinds:
        settings = _target(schemas[f"kind:{name}"], definitions)
        kind = {"anyOf": [{"const": name}, _any_case([name]), _VARIABLE]}
        kind_key = {"kind": kind | {"description": "How the release is called."}}
        required = [] if prefix else ["kind", *settings.get("required", ())]
        properties = kind_key | {"extends": _EXTENDS} | settings["properties"]
        whole = {"required": [], "if": {"required": ["extends"]}, "else": {"required": required}}
        releases.append(settings | {"title": name, "properties": properties} | whole)
    tables["releases"] = _by_name({"anyOf": releases}, "The releases that can be gated, by name.")
    tables["gate"] = _ref("gate") | {"description": "The rules over all cases, and over slices."}
    return tables, definitions


def _policy(metrics: Mapping[str, Metric]) -> dict[str, Schema]:
    lead = {"min": "The least", "max": "The most", "regression": "The largest regression in"}
    rules = {}
    for key, (metric, kind) in rule_keys(metrics).items():
        number: Schema = {"type": "number"}
        if metric.bounded:
            low, high = metric.limits(of_regression=kind == "regression")
            number |= {"minimum": low, "maximum": high}
        description = f"{lead[kind]} {metric.name}. {metric.description}".strip()
        rules[key] = {"anyOf": [number, _ref("other_rule")], "description": description}
    weighable = [name for name, metric in metrics.items() if metric.bounded]
    weights = _table({name: {"type": ["number", "string"]} for name in weighable})
    in_gate = {
        "slices": _by_name(_ref("rules"), 'Rules for one tag; "*" stands for each of the others.'),
        "weights": weights | {"description": "The weight of each metric in `composite`."},
        "behaviour": {
            "anyOf": [{"type": "boolean"}, _VARIABLE],
            "description": "Whether new_tool, endings and same_answer need review.",
        },
        "spot_check": {
            "anyOf": [{"type": "integer", "minimum": 0}, _FALSE, _VARIABLE],
            "description": "How many sampled answers a person must accept in `aigate review`.",
        },
    }
    quoted = {"type": "string", "pattern": r"^[\d.]+$"}
    return {
        "rules": _table(rules),
        "gate": _table({key: _ref(f"rules/properties/{key}") for key in rules} | in_gate),
        "other_rule": {"anyOf": [_FALSE, _ref("ProfileWrittenRule"), _VARIABLE, quoted]},
    }
