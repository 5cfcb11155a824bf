"""Takes secrets and personal data out of an event, which is about to enter version control."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.privacy.personal_data import find_personal_data
from pytest_aigate.privacy.secrets import MASK, names_credential
from pytest_aigate.util.text import quoted
from pytest_aigate.util.words import with_plain_signs
from pytest_aigate.workbench.feedback.events import snake_case

MAX_DEPTH = 40
_MOST_NAMED = 200
# A field's name can show that its value is personal, where no pattern would.
_PERSONAL_FIELD = re.compile(
    r"(?:^|_)(?:(?:first|last|full|given|family|sur|display|user|customer"
    r"|client|contact|patient|passenger|guest|recipient|sender)_?(?P<name>name)"
    r"|(?P<ip>ip(?:_address)?)|(?P<email>e_?mail(?:_address)?)"
    r"|(?P<phone>(?:tele)?phone|mobile)(?:_number)?"
    r"|(?P<address>address(?:_?line)?_?\d?|street)|(?P<birth_date>dob|date_of_birth|birth_?date)"
    r"|(?P<national_id>ssn|passport(?:_number)?)|(?P<card>card_number|cvv|cvc))$"
)
_PERSONAL_FIELD_IN_CJK = re.compile(
    r"(?:(?P<name>姓名|氏名|名前|[户戶]名|[昵暱][称稱]|(?:收[件货貨]|寄件|[联聯][系繫络絡]|持卡)人|성명|이름"
    r"|(?:^|_|[户戶客者人员])名字|(?:客[户戶]|用[户戶]|[顾顧]客|患者|乘客|[会會][员員])_?名[称稱])"
    r"|(?P<ip>ip_?地址)|(?P<email>[邮郵]箱|[邮郵]件|メールアドレス|이메일)(?:地址)?"
    r"|(?P<phone>[电電][话話]|手[机機]|座[机機]|[联聯][系繫络絡]方式|微信|전화|연락처)"
    r"|(?P<address>[地住]址|住所|주소)|(?P<birth_date>生日|出生(?:日期|年月日?)|生年月日|생년월일)"
    r"|(?P<national_id>身[份分][证證]字?|[证證]件|[护護]照|주민(?:등록)?)"
    r"|(?P<card>卡(?=[号號])|[银銀]行(?:卡|[账帳](?=[号號]))|信用卡))(?:[号號][码碼]?|番号|_?번호)?_?\d?$"
)
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IP_ADDRESS = re.compile(rf"(?<![\w.])(?<!ersion )(?!127\.){_OCTET}(?:\.{_OCTET}){{3}}(?!\w|\.\d)")
# A digit is required, so that "my password is wrong" is left alone.
_TOLD_SECRET = re.compile(
    r"(?i)(\b(?:password|passcode|pin|cvv|cvc)(?: (?:is|was):? | ?[:=] ?))\S{0,99}\d\S*"
)


class Masker:
    """Masks one event. Each value keeps one placeholder throughout it, which no other shares."""

    def __init__(self, privacy: Privacy, logged: Any = None) -> None:
        """What a field of `logged` gives away, such as `first_name`, is masked in all text."""
        self._privacy = privacy
        self._placeholders: dict[str, dict[str, str]] = {}
        self._named: dict[str, str] = {}
        """The kind of each value that a field's name has given away."""
        for kind, text in _personal_fields(logged, "", 0):
            if len(text) >= (6 if kind == "secret" else 2) and len(self._named) < _MOST_NAMED:
                self._named[text] = kind

    def mask(self, value: Any, depth: int = 0, hidden_as: str | None = None, of: str = "") -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"nested over {MAX_DEPTH} levels deep; flatten it")
        if isinstance(value, dict):
            return {
                self._text(key): self.mask(
                    each, depth + 1, _kind_of_field(of, key, each) or hidden_as, key
                )
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.mask(each, depth + 1, hidden_as, of) for each in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        text = str(value)
        if text[0] in "{[" and not hidden_as:  # tools' arguments and results are often JSON text
            with suppress(ValueError):
                inner = from_json(text)
                masked = self.mask(inner, depth + 1)
                return self._text(text if masked == inner else quoted(masked))
        if hidden_as == "secret":
            return MASK
        masked = self._text(text)
        if hidden_as and not re.fullmatch(r"<[\w-]+>", masked):
            return self._placeholder(hidden_as, text)
        return value if masked == text else masked

    def _text(self, text: str) -> str:
        text, parts, done = self._privacy.mask(text), [], 0
        for found in find_personal_data(text):
            new = MASK if found.kind == "password" else self._placeholder(found.kind, found.value)
            parts += [text[done : found.start], new]
            done = found.end
        text = "".join([*parts, text[done:]])
        text = _IP_ADDRESS.sub(lambda found: self._placeholder("ip", found[0]), text)
        text = _TOLD_SECRET.sub(rf"\1{MASK}", text)
        for value in sorted(filter(text.__contains__, self._named), key=len, reverse=True):
            kind = self._named[value]
            new = MASK if kind == "secret" else self._placeholder(kind, value)
            start = "(?<![0-9A-Za-z<])" if value[0] < "\u0800" else ""  # Chinese needs no space
            end = "(?![0-9A-Za-z>])" if value[-1] < "\u0800" else ""
            text = re.sub(start + re.escape(value) + end, new, text)
        return text

    def _placeholder(self, kind: str, value: str) -> str:
        known = self._placeholders.setdefault(kind, {})
        return known.setdefault(value, f"<{kind}-{len(known) + 1}>" if known else f"<{kind}>")


def _personal_fields(value: Any, of: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and depth <= MAX_DEPTH:
        for each in value:
            yield from _personal_fields(each, of, depth + 1)
    elif isinstance(value, dict) and depth <= MAX_DEPTH:
        for key, each in value.items():
            if isinstance(each, str) and (kind := _kind_of_field(of, key, each)):
                yield kind, each.strip()
            yield from _personal_fields(each, key, depth + 1)


def _kind_of_field(of: str, name: str, value: object) -> str | None:
    """What kind of secret or personal data a field holds, if any.

    `of` is the key above it: the `name` of a `customer` is personal, and that of a tool is not.
    """
    if names_credential(name) and name.lower() != "key" and not isinstance(value, dict):
        return "secret"
    path = with_plain_signs(f"{snake_case(of).removesuffix('s')}_{snake_case(name)}")
    found = _PERSONAL_FIELD.search(path) or _PERSONAL_FIELD_IN_CJK.search(path)
    return found.lastgroup if found else None
