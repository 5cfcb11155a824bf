"""Parses the small part of JavaScript that assertions are usually written in.

A node is a tuple that starts with its kind, such as `("member", target, key, is_optional)`.
"""

import re
from collections.abc import Callable
from typing import Any

from pytest_aigate.util.text import clip
from pytest_aigate.workbench.importers.found import CannotImport

Node = tuple[Any, ...]

_LONGEST_SOURCE = 10_000
_SPACE = re.compile(r"(?:\s+|//.*|/\*(?s:.*?)\*/)*+")
_TOKEN = re.compile(
    r"""(?P<text>'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+"|`(?:\\.|[^`\\])*+`)"""
    r"|(?P<number>(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?![\w.]))"
    r"|(?P<name>[A-Za-z_$][\w$]*)"
    r"|(?P<sign>[=!]==?|[<>]=?|&&|\|\||\?\?|\?\.(?![0-9])|=>|\+\+|--|.)|\Z"
)
_PATTERN = re.compile(r"/((?:\\.|\[(?:\\.|[^\]\\\n])*+\]|[^/\\\[\n])++)/([a-z]*)")
_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{2})|u([0-9A-Fa-f]{4})|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "b": "\b"}
_LITERALS = {"true": True, "false": False, "null": None}
_BINDING_POWER = {
    "||": 1,
    "&&": 2,
    "+": 5,
    **dict.fromkeys(("===", "!==", "==", "!="), 3),
    **dict.fromkeys(("<", "<=", ">", ">=", "in"), 4),
}


def not_simple(what: str) -> CannotImport:
    return CannotImport(
        f"only simple JavaScript is converted, and {what} is not; "
        "write it as a check of your own (docs/extend.md)"
    )


def parse_expression(source: str) -> Node:
    parser = _Parser(source)
    node = parser.expression()
    parser.expect("")
    return node


def parse_body(source: str) -> list[Node]:
    """As promptfoo reads it: a single line gives its last expression without `return`."""
    statements = _Parser(source).statements(until="")
    if statements and statements[-1][0] == "expression" and "\n" not in source.rstrip():
        *before, (_, last) = statements
        if not before or before[0][0] == "declare":
            return [*before, ("return", last)]
    return statements


def _text(token: str) -> Node:
    if token[0] == "`" and "${" in token:
        return ("template",)

    def unescaped(found: re.Match[str]) -> str:
        if found[3] and found[3] in "ux0123456789":
            raise not_simple(f"the escape {found[0]}")
        if found[3]:
            return _ESCAPED.get(found[3], found[3])
        return chr(int(found[1] or found[2], 16))

    halves = _ESCAPE.sub(unescaped, token[1:-1]).encode("utf-16", "surrogatepass")
    return ("literal", halves.decode("utf-16", "replace"))


class _Parser:
    def __init__(self, source: str) -> None:
        if len(source) > _LONGEST_SOURCE:
            raise not_simple(f"code of over {_LONGEST_SOURCE:,} characters")
        self._source, self._end = source, 0
        self._token = ""
        self._advance()

    def _advance(self) -> str:
        """Move on to the next token, and return the current one."""
        space = _SPACE.match(self._source, self._end)
        assert space is not None
        found = _TOKEN.match(self._source, space.end())
        assert found is not None
        left, self._token, self._kind = self._token, found[0], found.lastgroup
        self._start, self._end = found.span()
        self._starts_a_line = "\n" in space[0]
        return left

    def _take(self, token: str) -> bool:
        if is_next := self._token == token:
            self._advance()
        return is_next

    def expect(self, token: str) -> None:
        if not self._take(token):
            raise self._unexpected()

    def _unexpected(self) -> CannotImport:
        return not_simple(f"'{clip(self._token, 40)}'" if self._token else "unfinished code")

    def _name(self) -> str:
        if self._kind != "name":
            raise self._unexpected()
        return self._advance()

    def _list(self, item: Callable[[], Any], end: str) -> list[Any]:
        items = []
        while not self._take(end):
            items.append(item())
            if self._token != end:
                self.expect(",")
        return items

    def statements(self, until: str) -> list[Node]:
        found: list[Node] = []
        while not self._take(until):
            found += self._statement()
        return found

    def _statement(self) -> list[Node]:
        if self._take(";"):
            return []
        if self._take("if"):
            self.expect("(")
            condition = self.expression()
            self.expect(")")
            then = self._branch()
            return [("if", condition, then, self._branch() if self._take("else") else [])]
        if self._take("try"):
            attempt = self._branch()
            self.expect("catch")
            if self._take("("):
                self._list(self._name, ")")
            return [("try", attempt, self._branch())]
        node: Node
        if self._take("const") or self._take("let") or self._take("var"):
            name = self._name()
            self.expect("=")
            node = ("declare", name, self.expression())
        elif self._take("return"):
            if self._starts_a_line:  # JavaScript ends the statement there
                raise not_simple("a return with nothing on its line")
            node = ("return", self.expression())
        else:
            node = ("expression", self.expression())
        if not (self._take(";") or self._starts_a_line or self._token in ("}", "")):
            raise self._unexpected()
        return [node]

    def _branch(self) -> list[Node]:
        return self.statements(until="}") if self._take("{") else self._statement()

    def expression(self) -> Node:
        node = self._binary(0)
        if not self._take("?"):
            return node
        then = self.expression()
        self.expect(":")
        return ("choice", node, then, self.expression())

    def _binary(self, weaker_than: int) -> Node:
        node = self._unary()
        while (power := _BINDING_POWER.get(self._token, 0)) > weaker_than:
            node = (self._advance(), node, self._binary(power))
        return node

    def _unary(self) -> Node:
        if self._token in ("!", "typeof", "-"):
            return (self._advance(), self._unary())
        node = self._primary()
        while True:
            after_a_dot = self._token in (".", "?.")
            is_optional = after_a_dot and self._advance() == "?."
            if self._take("("):
                node = ("call", node, self._list(self.expression, ")"))
            elif self._take("["):
                node = ("member", node, self.expression(), is_optional)
                self.expect("]")
            elif after_a_dot:
                node = ("member", node, ("literal", self._name()), is_optional)
            else:
                return node

    def _primary(self) -> Node:
        if self._kind == "text":
            return _text(self._advance())
        if self._kind == "number":
            digits = self._advance()
            return ("literal", float(digits) if "." in digits or digits[15:] else int(digits))
        if self._token in _LITERALS:
            return ("literal", _LITERALS[self._advance()])
        if self._token == "/" and (pattern := _PATTERN.match(self._source, self._start)):
            self._end = pattern.end()
            self._advance()
            return ("pattern", pattern[1], pattern[2])
        if self._take("["):
            return ("list", self._list(self.expression, "]"))
        if self._take("{"):
            return ("object", dict(self._list(self._field, "}")))
        inside = self._list(self.expression, ")") if self._take("(") else [("name", self._name())]
        if self._token == "=>" and all(each[0] == "name" for each in inside):
            self._advance()
            body = self._branch() if self._token == "{" else [("return", self.expression())]
            return ("function", [name for _, name in inside], body)
        if len(inside) != 1:
            raise self._unexpected()
        node: Node = inside[0]
        return node

    def _field(self) -> tuple[str, Node]:
        key = _text(self._advance())[-1] if self._kind == "text" else self._name()
        return key, self.expression() if self._take(":") else ("name", key)
