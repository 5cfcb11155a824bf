"""Recognises secrets by their shape, to find those that no setting or variable names."""

import re
from collections.abc import Iterator

MASK = "[masked]"

_CREDENTIAL_NAME = re.compile(
    r"(?i)(?:(?:^|[^a-z])(?:(?:api|access|secret|private)?key|(?:access|auth|api)?token|secret"
    r"|passphrase|credentials?|authorization|auth|cookie|signature|sig|pat)|passw(?:or)?d)"
    r"(?:$|[^a-z])|(?:密[码碼钥鑰]|口令|令牌|[验驗][证證][码碼]|パスワード|비밀번호)$"
)


def _word(start: str) -> str:
    """A pattern for `start` where a word starts, as it also does after JSON's new line."""
    return rf"{start}(?:(?<![A-Za-z0-9]{start})|(?<=\\[nrtbf]{start})|(?<=\\u00..{start}))"


# Each pattern starts with a literal, which lets `re` skip through long text.
_KEYS = [
    re.compile(pattern)
    for pattern in (
        _word("sk-") + r"(?=[\w-]{0,200}\d)[\w-]{20,}",
        r"sk_(?:live|test)_[A-Za-z0-9]{16,}",
        r"rk_(?:live|test)_[A-Za-z0-9]{16,}",
        r"gh[pousr]_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        _word("hf_") + r"[A-Za-z0-9]{30,}",
        r"A[KS]IA[A-Z0-9]{16}",
        r"AIza[\w-]{35}",
        r"xox[abprs]-[\w-]{10,}",
        _word("eyJ") + r"[\w-]{10,2000}+\.[\w-]{10,}+\.[\w-]{10,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    )
]
_VALUE = r"(?=[\w.~+/%-]{0,200}\d)[\w.~+/%-]{8,}=*"
_AFTER_A_PREFIX = [
    re.compile(r"(Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{12,}=*"),
    re.compile(r"(://)[^/\s:@\"]*+:[^/\s@\"]++(?=@)"),
]
_QUERY = [re.compile(rf"({mark}([\w-]{{1,40}})=){_VALUE}") for mark in (r"\?", "&")]
_IN_QUOTES = r"""(?<=["'])(?![\[<${*]|[a-z]{1,15}\\*["'])[^\s"'\\]{6,200}+(?=\\*["'])"""
"""A password that a person chose, but no placeholder or plain word such as `required`."""
_FIELD = (
    r"(?i)((?:authorization|(?:api|secret|access)[-_]?key|(?:access|auth|api|refresh)[-_]?token"
    r"""|client[-_]?secret|password|密[码碼钥](?=\W{1,6}[0-9a-z]))\\*["']? ?[:：=] ?\\*["']?)"""
    rf"(?:(?:basic|bearer|token) [\w.~+/-]{{12,}}=*|{_IN_QUOTES}|{_VALUE})"
)
_FIELD_ENDS = [
    re.compile(rf"""{word}\\*["']? ?[:：=]""")
    for word in ("authorization", "key", "token", "secret", "password", "密[码碼钥]")
]
"""Text without one of these cannot match `_FIELD`, and they are far quicker to search for."""


def names_credential(name: str) -> bool:
    """Whether a variable, header or query parameter of this name holds a secret."""
    return _CREDENTIAL_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)) is not None


def is_credential(name: str, value: object) -> bool:
    """Whether this field of a mapping, such as a tool's argument, is a secret."""
    if not isinstance(value, str):
        return False
    found = re.search(_FIELD, f'{name}: "{value[:300]}"')
    return found is not None and found.end(1) == len(name) + 3


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the text holds something shaped like a key or token."""
    return (found.span() for shape in _KEYS for found in shape.finditer(text))


def mask_shapes(text: str) -> str:
    if len(text) == 1:  # such as one of pytest's progress dots
        return text
    for shape in _KEYS:
        text = shape.sub(MASK, text)
    for shape in _AFTER_A_PREFIX:
        text = shape.sub(rf"\1{MASK}", text)
    for shape in _QUERY:
        text = shape.sub(lambda at: at[1] + MASK if names_credential(at[2]) else at[0], text)
    lower = text.lower()
    return re.sub(_FIELD, rf"\1{MASK}", text) if any(e.search(lower) for e in _FIELD_ENDS) else text
