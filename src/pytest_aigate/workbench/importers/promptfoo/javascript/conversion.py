"""Works out which outputs an assertion's code would pass, by reading it."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from pytest_aigate.workbench.importers.found import CannotImport
from pytest_aigate.workbench.importers.promptfoo.javascript.logic import (
    Condition,
    Formula,
    Schema,
    all_of,
    any_of,
    as_checks,
)
from pytest_aigate.workbench.importers.promptfoo.javascript.syntax import (
    Node,
    not_simple,
    parse_body,
    parse_expression,
)
from pytest_aigate.workbench.importers.promptfoo.javascript.values import (
    UNDEFINED,
    Field,
    Length,
    Parts,
    Pattern,
    Text,
)
from pytest_aigate.workbench.importers.promptfoo.text import TextCondition

BOUNDS = {">": "exclusiveMinimum", ">=": "minimum", "<": "exclusiveMaximum", "<=": "maximum"}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_CASES = {"toLowerCase": "lower", "toUpperCase": "upper"}
_PLAIN = (str, int, float, bool, type(None), type(UNDEFINED))

Scope = Mapping[str, Any]
_MOST_STEPS = 5_000


@dataclass(frozen=True)
class TypeOf:
    value: Text | Field


@dataclass(frozen=True)
class _Match:
    """The result of `match`, of which only one thing is known: whether it is null."""

    found: Condition


@dataclass(frozen=True)
class _Position:
    """The result of `indexOf`, of which only one thing is known: whether it is -1."""

    found: Condition


def readable(value: Any) -> Formula:
    """The outputs for which JavaScript can work out this value without throwing."""
    match value:
        case Field():
            return value.readable
        case Text(field=Field() as field):
            return field.fits({"type": "string"})
        case Length():
            return value.at_least(1).decided
        case Parts(text=inner) | TypeOf(value=inner) | _Position(inner) | _Match(inner):
            return readable(inner)
        case Condition():
            return value.decided
        case list():
            return all_of(*map(readable, value))
    return True


def truthy(value: Any) -> Condition:
    match value:
        case Condition():
            return value
        case _Match(found):
            return replace(found, is_boolean=False)
        case Field():
            return value.truthy()
        case Text() | Length():
            length = value if isinstance(value, Length) else Length(value)
            return replace(length.compared(">", 0), is_boolean=False)
    if not isinstance(value, _PLAIN):
        raise not_simple("using such a value as a condition")
    is_truthy = value is not UNDEFINED and bool(value)
    return replace(Condition.known(is_truthy), is_boolean=isinstance(value, bool))


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def is_fixed(value: Any) -> bool:
    """Whether it is the same for every output."""
    if isinstance(value, list):
        return all(map(is_fixed, value))
    return isinstance(value, (*_PLAIN, dict, Pattern))


def member(target: Any, key: Any, is_optional: bool) -> Any:
    match target, key:
        case Text() | Parts() | Field(), "length":
            return Length(target, is_optional)
        case Field(), str() | int():
            return target.child(key, is_optional)
        case Text(), str() if target == Text():  # the provider gave promptfoo an object
            return Field().child(key, is_optional)
        case dict(), str() if key in target:
            return target[key]
    raise not_simple(f"'{key}' here" if isinstance(key, str) else "this index")


def method(receiver: Any, name: str, *arguments: Any) -> Any:
    match receiver, name, arguments:
        case str() | Text(), "toString", ():
            return receiver
        case str(), "toLowerCase" | "toUpperCase" | "trim", ():
            return getattr(receiver, _CASES.get(name, "strip"))()
        case str(), "split", (str(separator),) if separator:
            return receiver.split(separator)
        case list(), "includes", (value,):
            tests = (compared("===", value, each) for each in receiver)
            return reduce(operator.or_, tests, Condition.known(False))
        case Pattern(), "test", (Text() | Field() as text,):
            return (text if isinstance(text, Text) else Text(text)).matches(receiver)
        case Field(), "hasOwnProperty", (str(key),):
            return receiver.of_type("object", {"required": [key]})
        case Field(), "includes", (value,) if value is None or isinstance(value, str | int | float):
            return receiver.includes(value)
        case Text() | Field(), "indexOf", (value,):
            return _Position(method(receiver, "includes", value))
        case Field(), _, _ if name != "toString":
            return method(Text(receiver), name, *arguments)
        case Text(), "toLowerCase" | "toUpperCase", ():
            return replace(receiver, case=_CASES[name])
        case Text(), "trim", ():
            return replace(receiver, trimmed=True)
        case Text(), "includes", (str(text),):
            return receiver.includes(text)
        case Text(), "startsWith" | "endsWith", (str(text),):
            return receiver.anchored(text, start=name == "startsWith", end=name == "endsWith")
        case Text(), "match", (Pattern() as pattern,):
            return _Match(receiver.matches(pattern))
        case Text(), "split", (str() | Pattern() as separator,):
            return Parts(receiver, separator)
    raise not_simple(f"'{name}' here")


def compared(sign: str, left: Any, right: Any) -> Condition:
    if sign.startswith("!"):
        return ~compared(f"={sign[1:]}", left, right)
    if isinstance(left, _PLAIN) and not isinstance(right, _PLAIN):
        return compared(_MIRRORED.get(sign, sign), right, left)
    is_equality = sign not in BOUNDS
    match left, right:
        case str(), str() if is_equality:
            return Condition.known(left == right)
        case Length(), _ if is_number(right):
            return left.compared(sign, right)
        case _Position(found), -1 | 0 if (sign, right) in ((">", -1), (">=", 0)):
            return replace(found, is_boolean=True)
        case _Position(found), -1 | 0 if (sign, right) in (("==", -1), ("===", -1), ("<", 0)):
            return ~found
        case Field(), _ if not is_equality and is_number(right):
            return left.of_type("number", {BOUNDS[sign]: right})
        case Field(), _ if is_equality and isinstance(right, _PLAIN):
            return left.equals(right, strictly=sign == "===")
        case Text(), str() if is_equality:
            return left.anchored(right, start=True, end=True)
        case TypeOf(Field() as field), str() if is_equality:
            return field.has_type(right)
        case TypeOf(Text(field=None)), str() if is_equality:
            return Condition.known(right == "string")
        case _Match(found), None if is_equality:
            return ~found
        case Condition(is_boolean=True), bool() if is_equality:
            return left if right else ~left
    raise not_simple("this comparison")


@contextmanager
def _within_limits() -> Iterator[None]:
    try:
        yield
    except (RecursionError, OverflowError):
        raise not_simple("code this deep, or a number this large,") from None


def convert(
    code: str, variables: Scope, transforms: Sequence[str], threshold: float | None
) -> tuple[list[TextCondition], Schema | None]:
    """The conditions on the text, and the schema, that say what the code says."""
    reader = _Reader(threshold)
    scope: Scope = {"output": Text(), "context": {"vars": variables}, "undefined": UNDEFINED}
    with _within_limits():
        needs = []
        for transform in transforms:
            output = reader.value(parse_expression(transform), scope)
            needs.append(readable(output))
            scope = {**scope, "output": output}
        passes = all_of(*needs, reader.passes(parse_body(code), scope))
        if isinstance(passes, bool):
            raise CannotImport(f"{'every' if passes else 'no'} output would pass it")
        return as_checks(passes)


def response_path(transform: str) -> str:
    """The JSONPath that a provider's `transformResponse` reads."""
    with _within_limits():
        node, name = parse_expression(transform), "json"
        match node:
            case ("function", [first, *_], [("return", returned)]):
                node, name = returned, first
        match node:
            case ("object", {"output": output, **others}) if not others:
                node = output
        field = Field() if node == ("name", "text") else _Reader().value(node, {name: Field()})
    if not isinstance(field, Field):
        raise not_simple("anything but a field of the response")
    return field.json_path


class _Reader:
    def __init__(self, threshold: float | None = None) -> None:
        self._threshold, self._steps = threshold, 0

    def passes(self, statements: Sequence[Node], scope: Scope) -> Formula:
        """An exception fails the assertion, and so does returning nothing."""
        if not statements:
            return False
        first, *rest = statements
        match first:
            case ("return", node):
                return self._verdict(node, scope)
            case ("if", condition, then, otherwise):
                if any(each[0] == "declare" and each[1] in scope for each in then + otherwise):
                    raise not_simple("a name that is declared twice")
                branches = (self.passes(each + rest, scope) for each in (then, otherwise))
                return truthy(self.value(condition, scope)).choose(*branches)
            case ("try", attempt, [("return", on_error)]) if not rest:
                if self._verdict(on_error, scope) is False:
                    return self.passes(attempt, scope)
            case ("declare", name, node):
                value = self.value(node, scope)
                if isinstance(value, Pattern) and "g" in value.flags:
                    raise not_simple("a pattern that remembers its last match")
                return all_of(readable(value), self.passes(rest, {**scope, name: value}))
            case ("expression", node):
                return all_of(readable(self.value(node, scope)), self.passes(rest, scope))
        raise not_simple("a catch that does more than fail")

    def _verdict(self, node: Node, scope: Scope) -> Formula:
        """promptfoo takes true, a score above zero or at the threshold, or `{pass: true}`."""
        match node:
            case ("choice", condition, then, otherwise):
                branches = (self._verdict(each, scope) for each in (then, otherwise))
                return truthy(self.value(condition, scope)).choose(*branches)
            case ("&&", left, right):
                return all_of(truthy(self.value(left, scope)).true, self._verdict(right, scope))
            case ("object", {"pass": verdict}):
                node = verdict
                if is_number(self.value(node, scope)):
                    raise not_simple("a number under `pass`")
        value = self.value(node, scope)
        if is_number(value):
            return bool(value > 0 if self._threshold is None else value >= self._threshold)
        if isinstance(value, Field):
            return value.fits({"const": True})
        if not (condition := truthy(value)).is_boolean:
            raise not_simple("a result that is neither true, false nor a fixed score")
        return condition.true

    def value(self, node: Node, scope: Scope) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise not_simple("code with this many steps")
        match node:
            case ("literal", value):
                return value
            case ("name", name):
                if name not in scope:
                    raise not_simple(f"'{name}'")
                return scope[name]
            case ("pattern", source, flags):
                return Pattern(source, flags)
            case ("list", items):
                return [self.value(each, scope) for each in items]
            case ("-", ("literal", number)) if is_number(number):
                return -number
            case ("!", operand):
                return ~truthy(self.value(operand, scope))
            case ("typeof", operand) if isinstance(of := self.value(operand, scope), Text | Field):
                return TypeOf(of)
            case ("&&" | "||" as sign, left, right):
                join = operator.and_ if sign == "&&" else operator.or_
                return join(*(truthy(self.value(each, scope)) for each in (left, right)))
            case ("choice", condition, then, otherwise):
                if isinstance(taken := truthy(self.value(condition, scope)).true, bool):
                    return self.value(then if taken else otherwise, scope)
            case ("member", target, key, is_optional):
                return member(self.value(target, scope), self.value(key, scope), is_optional)
            case ("call", function, arguments):
                return self._call(function, arguments, scope)
            case ("in", key, target):
                return method(self.value(target, scope), "hasOwnProperty", self.value(key, scope))
            case (sign, left, right) if sign in BOUNDS or sign.endswith("="):
                return compared(sign, self.value(left, scope), self.value(right, scope))
        raise not_simple({"+": "'+'", "choice": "'?' here"}.get(node[0], f"this {node[0]}"))

    def _call(self, function: Node, arguments: list[Node], scope: Scope) -> Any:
        match function, arguments:
            case ("name", "String" | "Boolean" as name), [argument]:
                value = self.value(argument, scope)
                if name == "Boolean":
                    return replace(truthy(value), is_boolean=True)
                return method(value, "toString")
            case ("member", ("name", "JSON"), ("literal", "parse"), _), [argument]:
                if self.value(argument, scope) in (Text(), Text(trimmed=True)):
                    return Field()
            case ("member", ("name", "Array"), ("literal", "isArray"), _), [argument]:
                if isinstance(field := self.value(argument, scope), Field):
                    return field.is_valid({"type": "array"})
            case ("member", target, ("literal", str(name)), is_optional), _:
                receiver = self.value(target, scope)
                result: Any
                match name, arguments:
                    case "some" | "every", [("function", [item], [("return", body)])]:
                        result = self._over_items(receiver, name, item, body, scope)
                    case "filter", [("name", "Boolean")] if isinstance(receiver, Parts):
                        result = replace(receiver, not_empty=True)
                    case _:
                        values = [self.value(each, scope) for each in arguments]
                        result = method(receiver, name, *values)
                if is_optional and isinstance(receiver, Field) and isinstance(result, Condition):
                    return Condition(result.true, any_of(result.false, receiver.nullish), False)
                return result
        raise not_simple("this call")

    def _over_items(self, items: Any, name: str, item: str, body: Node, scope: Scope) -> Condition:
        """`items.some(...)` or `items.every(...)`. The second is true when no item fails."""

        def test(inner: Scope) -> Condition:
            condition = truthy(self.value(body, inner))
            return condition if name == "some" else ~condition

        if isinstance(items, list):
            tests = [test({**scope, item: each}) for each in items]
            found = reduce(operator.or_, tests, Condition.known(False))
        elif isinstance(items, Field):
            # The schema of an item cannot refer to the rest of the output, so only fixed values
            # stay in scope.
            fixed = {key: value for key, value in scope.items() if is_fixed(value)}
            found = items.some(test({**fixed, item: Field()}))
        else:
            raise not_simple(f"'{name}' here")
        return replace(found, is_boolean=True) if name == "some" else ~found
