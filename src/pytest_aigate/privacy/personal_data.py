"""Finds personal data by its shape, or by the label before it.

Names and street addresses have no shape, and are found only after a Chinese or Japanese label.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from pytest_aigate.privacy.secrets import secret_spans
from pytest_aigate.util.words import JOINING, plain_sign

KINDS = ("key", "email", "card", "iban", "national_id", "phone", "password", "name", "address")
"""Where two matches overlap, the kind that is listed first wins."""

# A slash before a number makes it part of a path, unless it parts two numbers.
_START = r"(?<![0-9A-Za-z_])(?:(?<![0-9A-Za-z][-./])|(?<=[\d -]{4}\d{4}/))"
_END = r"(?![0-9A-Za-z_]|[-.][0-9])"
_AFTER_A_LABEL = r"[ .:#*_`\"']"
_CHINESE_LABEL_END = rf"(?:[号號][码碼]?|番号|번호)?[是为為は은는]?{_AFTER_A_LABEL}{{0,5}}"
_EMAIL = (  # also as a URL or Markdown escapes it
    r"(?<![A-Za-z0-9_%+À-ÿ])(?!git@[\w.-]{1,253}:\w)[A-Za-z0-9_À-ÿ]"
    r"(?:[A-Za-z0-9._+À-ÿ-]|%(?!40)|\\(?=_)|'(?=[a-zA-Z])){0,63}+(?:@|%40)"
    r"(?:[A-Za-z0-9À-ÿ-]{1,63}\.){1,8}(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}(?![A-Za-z])"
)
_CARD = (
    rf"{_START}(?=(?P<value>(?:4\d|5[1-5]|2[2-7]|3[04-8]|6[0245])\d\d"
    r"(?:\d{9,15}|(?:[ -]\d{4}){3}|[ -]\d{6}[ -]\d{4,5}))(?![0-9A-Za-z_]|[-.]\d))"
)
_LONG_CARD = rf"{_START}62\d\d(?:(?:[ -]\d{{4}}){{3}}[ -]\d{{3}}|\d\d \d{{13}}){_END}"  # UnionPay
_NAMED_CARD = (
    rf"(?:卡[号號]|[银銀]行卡|信用卡|[储儲]蓄卡|借[记記]卡|カード番号|카드 ?번호)"
    rf"{_CHINESE_LABEL_END}(?P<value>\d(?:[ -]?\d){{14,18}}){_END}"
)
_IBAN = rf"{_START}[A-Z]{{2}}\d\d(?: ?[A-Z0-9]{{4}}){{2,7}}(?: ?[A-Z0-9]{{1,3}})?{_END}"
_NATIONAL_ID = (  # of the United States, Korea and China
    rf"{_START}(?:\d{{3}}-\d\d-\d{{4}}|\d\d[01]\d[0-3]\d-[1-4]\d{{6}}"
    rf"|\d{{6}} ?(?:19|20)\d\d ?[01]\d[0-3]\d ?\d{{3}}[\dXx]){_END}"
)
_NAMED_ID = (
    rf"(?:身[份分][证證]字?|[证證]件|[护護]照|マイナンバー|주민(?:등록)?"
    rf"|(?i:(?:id(?:entity)? card|national id)(?: number)?(?: is)?)){_CHINESE_LABEL_END}"
    rf"(?P<value>[A-Z]{{0,2}}\d(?:[ -]?\d){{5,16}}[\dXx]){_END}"
)
_INTERNATIONAL_PHONE = rf"{_START}\+ ?[1-9](?:[ .()-]{{0,2}}\d){{7,14}}{_END}"
_PHONE_BY_LAYOUT = (
    rf"{_START}(?:"
    r"(?:1[ .-]?)?(?:\([1-9]\d\d\) ?\d{3}[ .-]?|[1-9]\d\d(?:-\d{3}-|\.\d{3}\.| \d{3}-))\d{4}"
    r"|(?<!\d )[2-9]\d\d \d{3} \d{4}(?! \d)"  # North America
    r"|1[3-9]\d(?:[ .-]\d{4}[ .-]?|\d{4}[ -])\d{4}"  # a Chinese mobile
    rf"){_END}"
)
_BARE_CHINESE_MOBILE = (
    rf"(?:{_START}(?:(?:00)?86-?)?|(?<=[Vv][Xx])|(?<=[Ww][Xx]))1[3-9]\d{{9}}{_END}"
)
_NATIONAL_PHONE = (
    rf"{_START}(?:"
    r"(?<!\d )(?:\(0[1-9]\d{0,3}\)[ -]?|0[1-9]\d{0,3}\)?[ -])\d{3,8}(?:[ -]\d{3,8})?"
    r"|0[1-9](?:[ .]\d\d){4}"
    rf"){_END}"
)
_PHONE_WORD = (
    r"(?<![a-z])(?:(?:tele)?phone|tel|mobile|cell|fax|whatsapp|call|text|t[eé]l[eé]fon[oe]?"
    r"|téléphone)(?![a-z])|[电電][话話]|手[机機]|座[机機]|[传傳]真|[热熱][线線]|致[电電]|[拨撥]打"
    r"|[联聯][系繫络絡]方式|携帯|전화|연락처|휴대폰"
)
# Bare digits could be an order number, unless the words before them say otherwise.
_NAMED_PHONE = (
    rf"(?i)(?:{_PHONE_WORD}|phonenumber)"
    r"(?:[ _](?:number|no|is|me|us|her|him|them|back|at|on)\b){0,4}"
    rf"{_CHINESE_LABEL_END}(?P<value>\(?\d(?:[ ()-]{{0,2}}\d){{6,14}}){_END}"
)
_COLON = r"[*\"' ]{0,3}:[*\"' ]{0,4}"
_NO_VALUE = "(?!请|請|您|你|未|无|無|暂|待|必|本人|已|不|姓名|例如|如:)"
# These have no shape of their own. Labels that a shop uses of itself, such as 地址, are left out.
_AFTER_THEIR_LABELS = {
    "password": rf"(?:密[码碼]|口令|パスワード|비밀번호)(?:[是为為は는]:? ?|{_COLON})"
    rf"(?P<value>(?=[!-~]{{0,99}}\d)[0-9A-Za-z][!#-&*+\--9=?-Z^_a-z~]{{3,99}}+)(?![-位个個])",
    "name": rf"(?:姓名|氏名|收[件货貨]人|持卡人|성명){_COLON}{_NO_VALUE}"
    rf"(?P<value>[{JOINING}][{JOINING}·]{{1,3}}+)(?![{JOINING}*xX])",
    "address": rf"(?:(?:收[件货貨]|家庭|居住|[户戶]籍|配送)地址|住址|住所){_COLON}{_NO_VALUE}"
    rf"(?P<value>[{JOINING}][\w -]{{0,40}}?\d"
    r"(?:(?![电電][话話]|手[机機]|\d{7})[\w#-]| (?=[号號栋楼室单]|\d{1,4} ?[号號栋楼室单])){0,60})",
}
_ABOUT_PHONING = rf"(?i)(?:{_PHONE_WORD}|\b(?:contact|reach|dial|ring)\b)[^.!?。\n]*$"
_ABOUT_PAYING = r"(?i)\b(?:card|visa|mastercard|amex|iban)\b[^.!?\n]*$"
_DATE_OR_DECIMAL = r"\d{4}-\d\d-\d\d(?: \d\d)?|\d\d-\d\d-\d{4}|\+ ?\d+\.\d+|\d{4} ?- ?(?:19|20)\d\d"
_POSTCODE = r"\d{5}-\d{4}"
_CURRENCY_BEFORE = r"(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CNY|RMB|JPY|INR)) ?$"
_UNIT_AFTER = (
    r"(?i) ?(?:[$€£¥₹%元股]|人(?!工)|[个個](?!人)|[美欧歐日港]元"
    r"|(?:dollars|euros|pounds|yuan|yen|rupees|usd|eur|gbp|cny|rmb|jpy|inr"
    r"|bytes|people|users|views|shares|units|years|tokens|km)\b)"
)
_LABELLED_OTHERWISE = (
    r"(?i)(?:(?<![a-z])(?:order|invoice|tracking|ticket|sku|isbn|serial|imei|part"
    r"|(?P<vague>ref(?:erence)?))(?P<as_an_id>[ _]?(?:number|no|id|code))?(?: is)?"
    rf"|(?:[订訂][单單]|[单單]|(?<![证證])[编編]|流水)[号號]?[是为為]?){_AFTER_A_LABEL}{{0,5}}$"
)
_LABELLED_AS_AN_ID = (
    r"(?i)(?<![a-z])(?:booking|confirmation|shipment|(?P<as_an_id>"
    r"(?:transaction|booking|confirmation|reservation|shipment|claim|policy|product|item|model"
    r"|batch|case|(?P<vague>account|member))[ _]?(?:number|no|code)"
    r"|(?<!caller )(?<!card[ _])id|zip|post(?:al )?code))"
    rf"(?: is)?{_AFTER_A_LABEL}{{0,5}}$"
)
# In JSON text, the last letter of an escape such as \n would seem to be part of the next word.
_ESCAPE = re.compile(r"\\(?:[nrt]|u(?!00[c-fC-F])[0-9a-fA-F]{4})")


class PersonalDatum(NamedTuple):
    kind: str
    start: int
    end: int
    value: str
    """In its `comparable` form."""


def plain(text: str) -> str:
    """The text with plain digits, spaces and hyphens. Every character keeps its position."""
    text = _ESCAPE.sub(lambda found: "\n" * len(found[0]), text)
    for sign in () if text.isascii() else set(text):
        if len(plain_sign(sign)) == 1:  # a long dash parts words, where a hyphen would join them
            text = text.replace(sign, " " if sign == "—" else plain_sign(sign))
    return text


def comparable(kind: str, text: str) -> str:
    """A form that is the same for every way to write one value."""
    if kind == "key" or kind in _AFTER_THEIR_LABELS:
        return text.casefold()
    if kind == "email":
        return unquote(text).replace("\\", "").casefold()
    value = re.sub("[^0-9A-Za-z]", "", text).upper()
    return value[-9:] if kind == "phone" else value  # without any country code or trunk prefix


def _luhn(text: str) -> bool:
    digits = [int(each) for each in reversed(text) if each.isdigit()]
    if len(digits) < 16 and digits[-1] not in (3, 4):  # such as a timestamp
        return False
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0


def _iban_checks(text: str) -> bool:
    code = text.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in code[4:] + code[:4])) % 97 == 1


def _dialable(text: str, shortest: int) -> bool:
    return sum(map(str.isdigit, text)) >= shortest and not re.fullmatch(_DATE_OR_DECIMAL, text)


class _Number(NamedTuple):
    """Digits in the shape of personal data, with the text on each side of them."""

    before: str
    text: str
    after: str


def _is_international(number: _Number) -> bool:
    """The pattern may have run on into the next number, as in `+44 20 7946 0958 24 hours`."""
    ends = [group.end() for group in re.finditer(r"\d+", number.text)]
    return any(is_international_number(number.text[:end]) for end in reversed(ends))


def _is_national(number: _Number) -> bool:
    if re.fullmatch(_POSTCODE, number.text):
        return False
    return bool(re.search(_ABOUT_PHONING, number.before)) or is_national_number(number.text)


def _is_chinese_mobile(number: _Number) -> bool:
    """Outside Chinese text, eleven bare digits are more likely to be an amount or an id."""
    around = number.before + number.after
    is_meant_so = (
        re.search(_ABOUT_PHONING, number.before)
        or re.search(f"[{JOINING}]", around)
        or not any(map(str.isalpha, around))
    )
    return bool(is_meant_so) and is_international_number(f"+86{number.text[-11:]}")


def _is_national_id(number: _Number) -> bool:
    """China's ends in a check digit. In base 13, each place weighs as its standard wants."""
    code = number.text.upper().replace(" ", "").replace("X", "A")
    return "-" in code or int(code, 13) % 11 == 1


class _Shape(NamedTuple):
    kind: str
    pattern: str
    is_possible: Callable[[str], bool]
    is_likely: Callable[[_Number], bool] = lambda _: True


_REACH = 70
"""Every shape holds seven digits, and with its label reaches no further from them than this."""
_LONG_ENOUGH = partial(_dialable, shortest=9)
_SHAPES = (
    _Shape("national_id", _NAMED_ID, bool),
    _Shape("card", _NAMED_CARD, bool),
    _Shape("card", _LONG_CARD, bool),
    _Shape("card", _CARD, _luhn),
    _Shape("iban", _IBAN, _iban_checks),
    _Shape("national_id", _NATIONAL_ID, bool, _is_national_id),
    _Shape("phone", _INTERNATIONAL_PHONE, _LONG_ENOUGH, _is_international),
    _Shape("phone", _PHONE_BY_LAYOUT, _LONG_ENOUGH),
    _Shape("phone", _BARE_CHINESE_MOBILE, _LONG_ENOUGH, _is_chinese_mobile),
    _Shape("phone", _NATIONAL_PHONE, _LONG_ENOUGH, _is_national),
    _Shape("phone", _NAMED_PHONE, partial(_dialable, shortest=7)),
)


def _is_labelled(labels: str, kind: str, before: str) -> bool:
    """Whether the words before a number say that it is something else."""
    if (label := re.search(labels, before)) is None:
        return False
    # A valid check digit says more than the word "reference".
    if label["vague"] and kind in ("card", "iban"):
        return False
    # In "the phone on your order is ...", the order is not what the number names.
    about_its_kind = _ABOUT_PHONING if kind == "phone" else _ABOUT_PAYING
    return bool(label["as_an_id"]) or not re.search(about_its_kind, before)


def _is_amount_or_id(kind: str, number: _Number) -> bool:
    has_unit = re.search(_CURRENCY_BEFORE, number.before) or re.match(_UNIT_AFTER, number.after)
    is_amount = has_unit and re.fullmatch(r"\+?\d+|\+?\d{1,3}(?:[ .]\d{3})+", number.text)
    if kind == "national_id" and re.search(r"(?i)(?<![a-z_])(?<!order )id", number.before[-16:]):
        return False
    return bool(is_amount) or _is_labelled(_LABELLED_AS_AN_ID, kind, number.before)


def _spans(text: str, likely_only: bool) -> Iterator[tuple[str, int, int]]:
    yield from (("key", *span) for span in secret_spans(text))
    if "@" in text or "%40" in text:
        yield from (("email", *found.span()) for found in re.finditer(_EMAIL, text))
    runs = list(re.finditer(r"\d(?:[ .()A-Z-]{0,6}\d){6}", text))
    for shape in _SHAPES if runs else ():
        near = max(runs[0].start() - _REACH, 0), runs[-1].end() + _REACH
        for found in re.compile(shape.pattern).finditer(text, *near):
            start, end = found.span(found.lastgroup or 0)
            before = text[max(start - 60, 0) : start]
            number = _Number(before, text[start:end], text[end : end + 20])
            if not shape.is_possible(number.text):
                continue
            if _is_labelled(_LABELLED_OTHERWISE, shape.kind, before):
                continue
            if likely_only and (
                _is_amount_or_id(shape.kind, number) or not shape.is_likely(number)
            ):
                continue
            yield shape.kind, start, end
    for kind, pattern in () if text.isascii() else _AFTER_THEIR_LABELS.items():
        yield from ((kind, *found.span("value")) for found in re.finditer(pattern, text))


def find_personal_data(
    text: str, kinds: Collection[str] = KINDS, *, likely_only: bool = False
) -> list[PersonalDatum]:
    """The matches in the order of the text. None overlaps another.

    Masking takes all that could be personal. A check that blocks a release sets `likely_only`,
    which leaves out postcodes, amounts, ids, and phone numbers that no country has.
    """
    text, finds = plain(text), []
    taken = bytearray(len(text))
    for kind, start, end in _spans(text, likely_only):
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            if kind in kinds:
                finds.append(PersonalDatum(kind, start, end, comparable(kind, text[start:end])))
    return sorted(finds, key=lambda found: found.start)


# The world's numbering plans decide whether some digits are a phone number.
# These are the largest countries that dial 0 before a national number.
_REGIONS_WITH_TRUNK_PREFIX = (
    "GB FR DE CN IN JP KR AU NZ ID PK NG BD PH VN TH MY TW TR EG SA AE IL IR ZA KE NL BE CH AT SE "
    "FI IE IT RO UA AR BR"
)
_SHORTEST_MADE_UP_NUMBER = 11


def is_international_number(text: str) -> bool:
    """Whether text with `+` and a country's code is a phone number.

    Test data often has made-up numbers, such as +1 555 123 4567. So a long number only needs to
    have a length that its country uses.
    """
    import phonenumbers

    try:
        number = phonenumbers.parse(text)
    except phonenumbers.NumberParseException:
        return False
    length = phonenumbers.is_possible_number_with_reason(number)
    return phonenumbers.is_valid_number(number) or (
        length == phonenumbers.ValidationResult.IS_POSSIBLE
        and sum(map(str.isdigit, text)) >= _SHORTEST_MADE_UP_NUMBER
    )


def is_national_number(text: str) -> bool:
    """Whether a number that starts with 0 is in use in some country, and is grouped as it is there.

    Nearly any digits are a number somewhere, so the first group must end about where that country's
    area or mobile code ends: London's 020 7946 0958 is often written 0207 946 0958.
    """
    import phonenumbers

    first_group = re.findall(r"\d+", text)[0]
    for region in _REGIONS_WITH_TRUNK_PREFIX.split():
        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(text, region)
            if phonenumbers.is_valid_number(number):
                usual = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
                code = re.findall(r"\d+", usual)[0]
                if code == first_group or (region == "GB" and len(first_group) > len(code)):
                    return True
    return False
