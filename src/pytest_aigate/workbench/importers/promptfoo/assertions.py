"""Carries a promptfoo assertion over only where a check means the same, and lists the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_aigate.workbench.importers.found import CannotImport, Test
from pytest_aigate.workbench.importers.promptfoo import text
from pytest_aigate.workbench.importers.promptfoo.javascript.conversion import convert
from pytest_aigate.workbench.importers.promptfoo.javascript.patterns import translate
from pytest_aigate.workbench.importers.promptfoo.values import (
    Files,
    is_file,
    js_text,
    number,
    only_this_part,
    render,
)
from pytest_aigate.workbench.reading.documents import Entry, parse_yaml

_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependencies")
_DATA = ("const", "enum", "default", "examples")
_SAME_FORMATS = ("date", "ipv4", "ipv6", "uuid")
_LOOSER_FORMATS = ("date-time", "email", "uri")

_CODE = "code is never run; write it as a check of your own (docs/extend.md)"
_COUNTED_OTHERWISE = "words are split otherwise here; `overlap` is near, with a minimum of its own"
_NO_EQUAL = {
    **dict.fromkeys(("python", "ruby", "webhook"), _CODE),
    **dict.fromkeys(("rouge-n", "rouge-l", "bleu", "gleu", "meteor"), _COUNTED_OTHERWISE),
    "is-refusal": "promptfoo has its own list of phrases; `refusal` is near",
    "contains-json": "no check looks for JSON inside prose; `json` with `allow_fence` is near",
    "context-relevance": "no check gives the same figure; `context_precision` is near",
    "tool-call-f1": "no check gives the same figure; `tools` is near",
    "select-best": "no check ranks prompts; `pairwise` compares two releases",
    "levenshtein": "no check counts edits; `overlap` is near",
}
_ANOTHER_JUDGE = "judged with other prompts, so a close call can go the other way"
_USUAL_MARK = 4
PROVIDER_TRANSFORM = "transform of the provider"


class Adapted:
    def __init__(self, schema: object) -> None:
        if not isinstance(schema, dict):
            raise CannotImport("its value is not a JSON Schema")
        self.looser_formats: list[str] = []
        self._needs_draft_7 = False
        self.schema: dict[str, Any] = self._adapt(schema)
        if self._needs_draft_7:
            self.schema = {"$schema": _DRAFT_7} | self.schema

    def _adapt(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self._adapt(each) for each in schema]
        if not isinstance(schema, dict):
            return schema
        adapted = {key: self._keyword(key, value) for key, value in schema.items()}
        if adapted.pop("nullable", False) and (kinds := adapted.get("type")):
            adapted["type"] = [*(kinds if isinstance(kinds, list) else [kinds]), "null"]
        return adapted

    def _keyword(self, key: str, value: Any) -> Any:
        self._needs_draft_7 |= key == "dependencies" or (key == "items" and isinstance(value, list))
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            return {name: self._adapt(each) for name, each in value.items()}
        if key == "pattern" and isinstance(value, str):
            return translate(value)
        if key == "format" and value not in _SAME_FORMATS:
            if value not in _LOOSER_FORMATS:
                raise CannotImport(f"the format '{value}' is not checked here; use a pattern")
            self.looser_formats.append(value)
        return value if key in _DATA else self._adapt(value)


@dataclass(frozen=True, slots=True)
class _Assertion:
    kind: str
    """The assertion's type, without any `not-`."""
    negated: bool
    value: Any
    fields: Mapping[str, Any]
    entry: Entry

    def threshold(self, default: float | None = None) -> float:
        given = self.fields.get("threshold")
        return number(default if given is None else given)


def needs_every_one(assertions: list[Entry], threshold: object) -> bool:
    """Whether every assertion has to pass. Under a threshold, others can outweigh a failure."""
    if threshold is None:
        return True
    fields = [each.value if isinstance(each.value, dict) else {} for each in assertions]
    weighted = [each for each in fields if number(each.get("weight", 1))]
    weights = [number(each.get("weight", 1)) for each in weighted]
    kinds = {str(each.get("type")).removeprefix("not-") for each in weighted}
    is_all_or_nothing = all(map(text.TYPES.fullmatch, kinds - {"is-json", "cost", "latency"}))
    if not weights:
        return True
    least, total = min(weights), sum(weights)
    return is_all_or_nothing and least > 0 and (total - least) / total < number(threshold) <= 1


class Converter:
    """Gathers the assertions of one test into its `expect`."""

    def __init__(
        self, test: Test, variables: Mapping[str, Any], options: Mapping[str, Any], files: Files
    ) -> None:
        self._test, self._variables, self._options, self._files = test, variables, options, files
        self._expect: dict[str, Any] = {}
        self._conditions: list[text.TextCondition] = []
        self._schemas: list[dict[str, Any]] = []

    def expect(self) -> dict[str, Any]:
        expect = text.checks(self._conditions) | self._expect
        if self._schemas:
            expect.pop("json", None)
            one, *others = self._schemas
            expect["json_schema"] = {"allOf": self._schemas} if others else one
        return expect

    def add(self, entry: Entry) -> None:
        fields = entry.value if isinstance(entry.value, dict) else {}
        name = str(fields.get("type", "assertion"))
        with self._test.trying(name, entry.place):
            if fields.get("weight") == 0:
                raise CannotImport("with weight 0 it could never fail a test")
            if name == "assert-set":
                self._add_set(entry)
                return
            if name != "javascript" and self._transforms(fields):
                raise CannotImport("it checks what a transform made of the output; " + _CODE)
            kind, negated = name.removeprefix("not-"), name.startswith("not-")
            conversion = self._conversion(kind, negated)
            assertion = _Assertion(kind, negated, self._value(fields.get("value")), fields, entry)
            if difference := conversion(self, assertion):
                self._test.remark("approximate", name, difference, entry.place)

    def _transforms(self, fields: Mapping[str, Any]) -> list[Any]:
        """The transforms that apply to an assertion, in the order in which they change the
        output.
        """
        options = self._options
        written = options.get(PROVIDER_TRANSFORM), options.get("transform"), fields.get("transform")
        return list(filter(None, written))

    def _add_set(self, entry: Entry) -> None:
        members = entry.at("assert").each()
        if not needs_every_one(members, entry.value.get("threshold")):
            raise CannotImport("its threshold lets some of its assertions fail")
        for member in members:
            self.add(member)

    def _conversion(self, kind: str, negated: bool) -> _Conversion:
        if text.TYPES.fullmatch(kind):
            return Converter._text
        if kind not in _CONVERSIONS:
            raise CannotImport(_NO_EQUAL.get(kind, "no check means the same"))
        if negated and kind not in ("levenshtein", "trajectory:tool-used"):
            raise CannotImport("no check means its opposite")
        return _CONVERSIONS[kind]

    def _value(self, value: Any, *, nested: bool = False) -> Any:
        if isinstance(value, list) and not nested:
            return [self._value(each, nested=True) for each in value]
        if not isinstance(value, str):
            return value
        if is_file(value) or value.startswith("package:"):
            return self._files.expected(value)
        return render(value, self._variables)

    def _text(self, assertion: _Assertion) -> None:
        if assertion.fields.get("normalizeUnicode") not in (None, False):
            raise CannotImport("patterns here do not normalise Unicode; remove normalizeUnicode")
        if assertion.kind == "equals" and isinstance(assertion.value, dict | list):
            if assertion.negated:
                raise CannotImport("no check means its opposite")
            self._add_schema({"const": assertion.value})
        else:
            self._conditions += text.conditions(assertion.kind, assertion.value, assertion.negated)

    def _javascript(self, assertion: _Assertion) -> None:
        transforms = self._transforms(assertion.fields)
        if not all(isinstance(each, str) for each in (assertion.value, *transforms)):
            raise CannotImport(_CODE)
        threshold = None if assertion.fields.get("threshold") is None else assertion.threshold()
        conditions, schema = convert(assertion.value, self._variables, transforms, threshold)
        if schema:
            self._add_schema(schema)
        elif schema is not None:
            self._expect["json"] = True
        self._conditions += conditions

    def _levenshtein(self, assertion: _Assertion) -> None:
        if not 0 <= assertion.threshold(5) < 1:
            raise CannotImport(_NO_EQUAL["levenshtein"])
        self._conditions += text.conditions("equals", assertion.value, assertion.negated)

    def _is_json(self, assertion: _Assertion) -> str | None:
        schema = assertion.value
        if isinstance(schema, str) and schema.strip():
            with only_this_part():
                documents = parse_yaml(schema, assertion.entry.path, "its schema")
            schema = documents[0].value if documents else None
        if not schema:
            self._expect["json"] = True
            return None
        adapted = Adapted(schema)
        self._add_schema(adapted.schema)
        looser = adapted.looser_formats
        return f"the format '{looser[0]}' is checked more loosely here" if looser else None

    def _add_schema(self, schema: dict[str, Any]) -> None:
        together = str([*self._schemas, schema])
        if self._schemas and ("'$ref'" in together or "'$schema'" in together):
            raise CannotImport("a case has one schema, and these cannot be joined; merge them")
        self._schemas.append(schema)

    def _budget(self, assertion: _Assertion) -> None:
        key = "max_cost" if assertion.kind == "cost" else "max_latency_ms"
        if assertion.fields.get("threshold") is None:
            raise CannotImport(f"it has no threshold; in a cell, write {assertion.kind}(NUMBER)")
        limit, budget = assertion.threshold(), self._expect.setdefault("budget", {})
        budget[key] = min(budget.get(key, limit), int(limit) if limit.is_integer() else limit)

    def _rubric(self, assertion: _Assertion) -> str:
        if assertion.fields.get("rubricPrompt") or self._options.get("rubricPrompt"):
            raise CannotImport("it has a rubricPrompt of its own; write that as a rubric")
        values = assertion.value if isinstance(assertion.value, list) else [assertion.value]
        criteria = [js_text(each).strip() for each in values]
        if not criteria or not all(criteria):
            raise CannotImport("its value is empty")
        if "factuality" in assertion.kind:  # only a contradiction fails it, unlike `facts`
            if self._options.get("factuality"):
                raise CannotImport("options.factuality changes what passes; `facts` is near")
            criteria = [f"The answer does not disagree with this: {each}" for each in criteria]
        # The threshold becomes a score out of 5, so 0.8 needs 4. The lowest score, 1, never passes.
        mark = 5 * assertion.threshold(0.7 if assertion.kind == "g-eval" else 0)
        mark = max(mark, 2 if assertion.kind == "g-eval" else _USUAL_MARK)
        rubric = self._expect.get("rubric", {"criteria": [], "min_score": 1})
        mark = round(max(mark, rubric.get("min_score", _USUAL_MARK)), 2)
        self._expect["rubric"] = {"criteria": rubric["criteria"] + criteria}
        self._expect["rubric"] |= {"min_score": mark} if mark != _USUAL_MARK else {}
        return _ANOTHER_JUDGE

    def _scored(self, key: str, value: object, reference: object = None) -> None:
        if isinstance(reference, list) and len(reference) == 1:
            [reference] = reference
        wanted = {key: value} | ({} if reference is None else {"reference": js_text(reference)})
        if any(self._expect.get(name, each) != each for name, each in wanted.items()):
            raise CannotImport(f"a case has one {' and one '.join(wanted)}; add a case for this")
        self._expect |= wanted

    def _similar(self, assertion: _Assertion) -> str:
        self._scored("similar", assertion.threshold(0.75), assertion.value or [])
        return "the same only with the same embedding model"

    def _answer_relevance(self, assertion: _Assertion) -> str:
        self._scored("answer_relevancy", assertion.threshold(0.5))
        return _ANOTHER_JUDGE

    def _on_context(self, assertion: _Assertion) -> str:
        context = self._variables.get("context")
        if assertion.fields.get("contextTransform") or not context:
            raise CannotImport("its context is not a variable; have the release report evidence")
        passages = [js_text(each) for each in (context if isinstance(context, list) else [context])]
        value = {"min_score": assertion.threshold(0.5), "evidence": passages}
        if assertion.kind == "context-recall":
            self._scored("context_recall", value, assertion.value or [])
        else:
            self._scored("faithfulness", value)
        return _ANOTHER_JUDGE

    def _tool_used(self, assertion: _Assertion) -> None:
        value, bounds = assertion.value, {"max": 0} if assertion.negated else {"min": 1}
        if isinstance(value, dict) and value.keys() & {"min", "max"}:
            if assertion.negated:
                raise CannotImport("no check means its opposite")
            bounds |= {key: value[key] for key in ("min", "max") if key in value}
        names = [_tool_name(each) for each in (value if isinstance(value, list) else [value])]
        counts = self._expect.get("tools", {}).get("counts", {})
        if not names or any(counts.get(name, bounds) != bounds for name in names):
            raise CannotImport("give each tool one range of counts")
        self._expect.setdefault("tools", {})["counts"] = counts | dict.fromkeys(names, bounds)

    def _tool_sequence(self, assertion: _Assertion) -> str:
        value = assertion.value if isinstance(assertion.value, dict) else {"steps": assertion.value}
        if not isinstance(steps := value.get("steps"), list) or not steps:
            raise CannotImport("it needs a list of steps")
        exact = {"max_calls": len(steps)} if value.get("mode") == "exact" else {}
        return self._calls({"calls": list(map(_tool_name, steps)), "order": "in_order"} | exact)

    def _tool_arguments(self, assertion: _Assertion) -> str:
        value = assertion.value if isinstance(assertion.value, dict) else {}
        arguments = value.get("args", value.get("arguments"))
        if not isinstance(arguments, dict) or value.keys() & {"defaults", "ignore"}:
            raise CannotImport("it needs args, and neither defaults nor ignore")
        exact = {"arguments": "exact"} if value.get("mode") == "exact" else {}
        return self._calls({"calls": [{"name": _tool_name(value), "arguments": arguments}]} | exact)

    def _calls(self, wanted: dict[str, Any]) -> str:
        if "calls" in self._expect.get("tools", {}):
            raise CannotImport("a case has one list of calls; merge this into it")
        self._expect.setdefault("tools", {}).update(wanted)
        return "here a call that failed does not count"


def _tool_name(value: object) -> str:
    name = value.get("name") if isinstance(value, dict) and "pattern" not in value else value
    if not isinstance(name, str) or set(name) & set("*?"):
        raise CannotImport("it needs the tool's own name, not a pattern")
    return name


_Conversion = Callable[[Converter, _Assertion], str | None]
"""Returns how the check differs from the assertion, if it can."""
_CONVERSIONS: dict[str, _Conversion] = {
    "javascript": Converter._javascript,
    "levenshtein": Converter._levenshtein,
    "is-json": Converter._is_json,
    **dict.fromkeys(("cost", "latency"), Converter._budget),
    **dict.fromkeys(("llm-rubric", "g-eval", "model-graded-closedqa"), Converter._rubric),
    **dict.fromkeys(("factuality", "model-graded-factuality"), Converter._rubric),
    **dict.fromkeys(("similar", "similar:cosine"), Converter._similar),
    "answer-relevance": Converter._answer_relevance,
    **dict.fromkeys(("context-faithfulness", "context-recall"), Converter._on_context),
    "trajectory:tool-used": Converter._tool_used,
    "trajectory:tool-sequence": Converter._tool_sequence,
    "trajectory:tool-args-match": Converter._tool_arguments,
}
