r"""Rewrites a JavaScript pattern as a Python one that finds the same.

In JavaScript `\d`, `\w` and `\b` know only ASCII while `\s` knows Unicode, `$` does not match
before a last newline, and `.` does not match a carriage return.
"""

import re

from pytest_aigate.workbench.importers.found import CannotImport

_ESCAPE = r"\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|k<\w+>|[0-9]+|.)"
_TOKEN = re.compile(
    rf"(?P<escape>{_ESCAPE})"
    r"|(?P<set>\[(?:\\.|[^\]\\])*+\])"
    r"|(?P<repeat>(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??)"
    r"|(?P<group>\((?:\?(?:[:=!]|<[=!]|<[A-Za-z_]\w*>))?)"
    r"|(?P<other>.)",
    re.DOTALL,
)
_IN_SET = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_ASCII_ONLY = {r"\d", r"\D", r"\w", r"\W", r"\b", r"\B"}
_SETS = {r"\d", r"\D", r"\w", r"\W", r"\s", r"\S"}
_SHARED = _ASCII_ONLY | _SETS | {r"\n", r"\r", r"\t", r"\f", r"\v"}
_WIDE_SPACES = r"\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SPACES = {r"\s": rf"[\s{_WIDE_SPACES}]", r"\S": rf"[^\s{_WIDE_SPACES}]"}
_OTHERS = {".": r"[^\r\n]", "$": r"\Z", "{": r"\{", "}": r"\}"}
_UNDER_A_FLAG = {"s": {".": r"[\s\S]"}, "m": {"^": r"(?<![^\r\n])", "$": r"(?![^\r\n])"}}
_UNREPEATABLE = {"", "^", "$", "|", r"\b", r"\B"}


def translate(pattern: str, flags: str = "") -> str:
    if stray := set(flags) - set("gims"):
        raise CannotImport(f"the flag {min(stray)} has no equal here; rewrite the pattern")
    others = _OTHERS.copy()
    for flag in flags:
        others |= _UNDER_A_FLAG.get(flag, {})
    tokens = [(found.lastgroup, found[0]) for found in _TOKEN.finditer(pattern)]
    is_ascii = not _ASCII_ONLY.isdisjoint(_IN_SET.findall(pattern))
    if is_ascii and "i" in flags and any(c.lower() != c.upper() for c in pattern if c > "\x7f"):
        raise CannotImport(r"it ignores the case of accented letters beside \d, \w or \b; split it")
    repeats_a_group = re.search(r"\)[*+{]", pattern) is not None
    parts, before_kind, before = [], None, ""
    open_groups: list[str] = []
    for kind, token in tokens:
        if kind == "repeat":
            if before in _UNREPEATABLE or before_kind in ("repeat", "group"):
                raise CannotImport("JavaScript refuses this pattern, so it always failed")
            if before_kind == "other" and ord(before) > 0xFFFF:
                raise _half_an_emoji()
            parts.append(token)
        elif kind == "set":
            parts.append(_set(token, is_ascii))
        elif reference := re.fullmatch(r"\\([1-9])|\\k<(\w+)>", token):
            if repeats_a_group:
                raise CannotImport("a back-reference beside a repeated group differs; rewrite it")
            group = reference[1] or reference[2]
            parts.append(rf"(?({group})\g<{group}>)")  # an unset group matches, as empty text
        elif kind == "escape":
            parts.append(_SPACES[token] if is_ascii and token in _SPACES else _same(token))
        else:
            parts.append(others.get(token, token))
        before_kind, before = kind, token
        if kind == "group":
            open_groups.append(token)
        elif token == ")" and open_groups and open_groups.pop() in ("(?<=", "(?<!"):
            before = ""  # a look-behind cannot be repeated
    return "(?a)" * is_ascii + "(?i)" * ("i" in flags) + "".join(parts)


def as_part(pattern: str) -> str:
    """A Python pattern as a group of a larger one, with its flags kept to itself."""
    if r"\g<" in pattern:
        raise CannotImport("a pattern with a back-reference cannot be joined to another; split it")
    start = re.findall(r"\A(?:\(\?[ais]\))*", pattern)[0]
    return f"(?{re.sub('[(?)]', '', start)}:{pattern.removeprefix(start)})"


def _half_an_emoji() -> CannotImport:
    return CannotImport("JavaScript reads an emoji as two characters; rewrite the pattern")


def _same(escape: str) -> str:
    if re.fullmatch(r"\\u[dD][89a-fA-F]..", escape):
        raise _half_an_emoji()
    is_code = len(escape) > 2 and escape[1] in "xu"
    if escape in _SHARED or is_code or not escape[1].isalnum():
        return escape
    raise CannotImport(f"{escape[:2]} means something else in JavaScript; rewrite the pattern")


def _set(token: str, is_ascii: bool) -> str:
    negated = token.startswith("[^")
    members = _IN_SET.findall(token[1 + negated : -1])
    if not members or any({each, each.upper()} <= set(members) for each in (r"\s", r"\d", r"\w")):
        return r"[\s\S]" if negated != bool(members) else "(?!)"
    parts = []
    for index, member in enumerate(members):
        beside = members[max(index - 1, 0) : index + 2]
        if len(member) == 1 and ord(member) > 0xFFFF:
            raise _half_an_emoji()
        if member == r"\B" or (is_ascii and member == r"\S"):
            raise CannotImport(f"{member} inside [...] differs from JavaScript's; rewrite it")
        if member == "[" or (member == "-" and not _SETS.isdisjoint(beside)):
            parts.append("\\" + member)
        elif is_ascii and member == r"\s":
            parts.append(member + _WIDE_SPACES)
        else:
            parts.append(_same(member) if len(member) > 1 else member)
    return f"[{'^' * negated}{''.join(parts)}]"
