"""Finds the numbers and dates of a text that its sources lack, however either side writes them."""

import re
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from pytest_aigate.checks.rules import numbers
from pytest_aigate.checks.rules.citation_marks import without_marks
from pytest_aigate.checks.rules.numbers import CHINESE, CURRENCY, ENGLISH, SCALE, UNIT
from pytest_aigate.checks.rules.visible_text import without_markdown
from pytest_aigate.util.words import JOINING, with_plain_signs

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May|MAY)|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_WEEKDAYS = "mon tue wed thu fri sat sun".split()  # noqa: SIM905
# In lower case, the short names are other words: "may", "march", "sat".
_NAME = (
    r"(?=(?-i:[A-Z])|[a-z]{6})(?!may (?:i|we|you)\b)"
    rf"(?:{_MONTH}|(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?(?![a-z]))"
    r"|(?:星期|[礼禮]拜|[周週])[一二三四五六日天](?![次遍个個天周週])"
    r"|(?:1[0-2]|0?[1-9]|十[一二]?|[一二三四五六七八九]) ?月"
)
_DAY, _YEAR = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?", r"[12]\d{3}(?!\d)"
_UP_TO_59 = r"(?:\d\d?|[一二三四五]?十[一二三四五六七八九]?|[一二两兩三四五六七八九])"
_MORNING = "凌晨|早上|早晨|上午|午前|오전"
_AFTERNOON = "中午|下午|傍晚|晚上|晚间|午後|오후"
_BEFORE_A_UNIT = r"[ -]?(?:(?:business|working|calendar) |[个個](?!月))?"
_FIGURE = (
    # Digits within a name, such as B2B or v1.2, are no figure.
    r"(?i)(?<![a-z\d_])(?<!\d\.(?=\d))"
    # Most words neither lead up to a digit nor start like a number, and are passed over at once.
    r"(?=[^a-z ]|[a-z]++[.,]{0,2} ?(?:of )?\d|a[ -]|ze|on|t[we]|th[ri]|f[io]|s[ie]|e[il]|ni"
    r"|j[au]|f[er]|m[ao]|a[pu]|oc|nov|dec|tu|wed|thu|s[au])(?:"
    rf"(?P<date>{_YEAR}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?(?!\d)"
    rf"|\d\d?(?:-\d\d?-|/\d\d?/|\.\d\d?\.){_YEAR}"
    rf"|{_DAY}\.?[ -](?:of )?{_MONTH}(?:\.?,?[ -]{_YEAR})?"
    rf"|{_MONTH}\.?,? (?:{_DAY}(?![\da-z]|[.,:]\d)(?:,? {_YEAR})?|(?:of )?{_YEAR})"
    rf"|(?:{_YEAR}|[一二][〇零一二三四五六七八九]{{3}}) ?[年년] ?{_UP_TO_59} ?[月월]"
    rf"(?: ?{_UP_TO_59} ?[日号號일])?|{_UP_TO_59} ?[月월] ?{_UP_TO_59} ?[日号號일])"
    rf"|(?P<time>(?:(?:{_MORNING}|{_AFTERNOON}) ?)?(?:\d\d?(?::\d\d){{1,2}}(?!\d)(?: ?[ap]\.?m\b)?"
    rf"|\d\d? ?[ap]\.?m\b|{_UP_TO_59} ?(?:[点點时時](?!間)|시(?!간))"
    rf"(?:半| ?零?{_UP_TO_59} ?[分분]|(?![零一二三四五六七八九]))))"
    rf"|(?P<name>{_NAME})"
    rf"|(?P<sign>(?<![^\s({JOINING}])-)?(?P<before>百分之|{CURRENCY} ?(?=\d))?(?:"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
    rf"(?P<raised>[⁻⁰¹²³⁴-⁹¼-¾⅐-⅞]+)?(?P<scale>{SCALE}|(?:k|m|bn?)\b)?"
    rf"|(?P<words>{ENGLISH}|{CHINESE}|半(?=[个個]?[年月天小])))(?P<half> and a half|[个個]半)?"
    # The first number of a range, as in `3-5 days`, has the unit of the second.
    rf"(?:{_BEFORE_A_UNIT}(?P<unit>{UNIT}|(?<=半)月)(?P<and_a_half>(?<=[年天])半)?"
    rf"|(?= ?(?:[-~至到]|to|or) ?\d[\d.,]*{_BEFORE_A_UNIT}(?P<of_range>{UNIT})))?)"
)
_NOT_A_CLAIM = (
    r"(?m)https?://[!-~]+|^[ \t>#*]{0,12}(?:Step |\()?\d\d?(?:[.):](?=[ \t*]|[^\W\d])|、)"
)
_NOT_A_CLAIM_IN_CHINESE = (
    rf"(?:(?<=[:;。 ])\d[.)、]|\(\d\))(?=[{JOINING}])|第 ?\d\d? ?步|步[骤驟] ?\d\d?"
)
_COUNTS_NOTHING = (
    r"(?<=[第这這那同统唯任某几周一二两三四五六七八九])|(?<=星期)"
    r"|(?<=[每前近过過头])[一两兩]|一[块塊](?!钱)"
)
"""Here a small number in words is an ordinal, a guess or part of a word, as in `这两天`."""


class _Figure(NamedTuple):
    written: str
    readings: tuple[Hashable, ...]
    """Its possible meanings. It is supported if a source holds any of them."""
    supports: tuple[Hashable, ...]
    """What it holds when it stands in a source, such as a date and its year."""
    is_claim: bool = True
    rivals: tuple[Hashable, ...] = ()
    """If there are any, it is a claim only where a source holds one of them."""


def unsupported_figures(text: str, sources: Sequence[str]) -> list[str]:
    """The figures that no source holds, as they are written in the text.

    A number that was rounded or calculated from the sources counts as one that they do not hold.
    So does one that they hold only with another unit.
    """
    text = re.sub(_NOT_A_CLAIM, " ", _as_shown(without_marks(text)))
    text = text if text.isascii() else re.sub(_NOT_A_CLAIM_IN_CHINESE, " ", text)
    claims = dict.fromkeys(figure for figure in _figures(text) if figure.is_claim)
    unsupported = [figure for figure in claims if not _copied(figure, sources)]
    for source in sources if unsupported else ():
        known = _meanings(source)
        unsupported = [figure for figure in unsupported if known.isdisjoint(figure.readings)]
        if not unsupported:
            break
    claimed = (
        figure.written
        for figure in unsupported
        if not figure.rivals or any(_meanings(each) & set(figure.rivals) for each in sources)
    )
    return list(dict.fromkeys(claimed))


def _as_shown(text: str) -> str:
    """Emphasis may stand between a number and its unit."""
    text = with_plain_signs(without_markdown(text) if "**" in text else text)
    return re.sub(r"T(?<=\d\dT)(?=\d\d:)", " ", text)


def _copied(figure: _Figure, sources: Sequence[str]) -> bool:
    """Whether a source has this very spelling. Most figures do, and then no source is parsed."""
    for source in sources if not figure.written[0].isalpha() else ():
        start = -1
        for _ in range(20):
            if (start := source.find(figure.written, start + 1)) < 0:
                break
            if _stands_alone(figure, source, start):
                return True
    return False


def _stands_alone(figure: _Figure, source: str, start: int) -> bool:
    """Whether this is the whole figure, and not the start or end of a longer one such as a date."""
    before = source[max(start - 12, 0) : start]
    if re.search(rf"(?i)(?:[^\s(]|\d |{_MONTH}\.? |[^\x00-\x7f] )\Z", before):
        return False
    found = re.compile(_FIGURE).match(with_plain_signs(source[start : start + 200]))
    return found is not None and figure in _figures_in(found)


@lru_cache(maxsize=512)
def _meanings(source: str) -> frozenset[Hashable]:
    return frozenset(meaning for each in _figures(_as_shown(source)) for meaning in each.supports)


def _figures(text: str) -> Iterator[_Figure]:
    for found in re.finditer(_FIGURE, text):
        yield from _figures_in(found)


def _figures_in(found: re.Match[str]) -> list[_Figure]:
    written = found[0]
    if len(written) > 100 or found["raised"]:
        return [_Figure(written[:100], (written,), (written,))]
    if found["date"] or found["time"]:
        return [_date(written) if found["date"] else _time(written)]
    if found["name"]:
        return [_month_or_weekday(written)]
    if words := found["words"]:
        return [_number(found, Decimal("0.5") if words == "半" else numbers.number_of(words))]
    digits = found["digits"]
    if (value := numbers.parse_number(digits)) is not None:
        return [_number(found, value)]
    if "," in digits:  # a list: 1,2,3
        return [_Figure(str(each), (each,), (each, (each, None))) for each in _pieces(digits)]
    return [_Figure(digits, (digits,), (digits,))]  # a version, or the number of a clause: 4.2.1


def _pieces(written: str) -> list[int]:
    """The whole numbers in a date, a time or a list."""
    found = re.findall(r"\d+|[〇零一二两兩三四五六七八九十]+", written)
    return [int(each if each.isdecimal() else numbers.number_of(each)) for each in found]


def _date(written: str) -> _Figure:
    pieces = _pieces(written)
    year = next((each for each in pieces if each > 999), None)
    rest: list[int | None] = [each for each in pieces if each <= 999]
    if name := re.search(_MONTH, written, re.IGNORECASE):
        rest.insert(0, _MONTHS.index(name[0][:3].lower()) + 1)
    month, day = [*rest, None][:2]
    dates = [(year, month, day)]
    if not name and pieces[-1] == year:  # 01/05/2026 is in January or in May
        dates.append((year, day, month))
    parts = [part for y, m, d in dates for part in ((None, m, d), (y, m, None))]
    months = [("month", m) for _, m, _ in dates]
    return _Figure(written, tuple(dates), (*dates, *parts, *months, "month", year, (year, None)))


def _month_or_weekday(written: str) -> _Figure:
    """April may be a person, so a name is a claim only where a source names another of its kind."""
    name = written[:3].lower()
    kind, names = ("month", _MONTHS) if name in _MONTHS or "月" in name else ("day", _WEEKDAYS)
    number = names.index(name) + 1 if name in names else [*_pieces(written), 7][0]  # 周日
    if written[0].isdigit():
        return _Figure(written, ((kind, number), (number, None)), ((kind, number), kind, number))
    return _Figure(written, ((kind, number),), ((kind, number), kind), rivals=(kind,))


def _time(written: str) -> _Figure:
    hour, minute = [*_pieces(written), 30 if "半" in written else 0][:2]
    half = re.search(f"(a|{_MORNING})|p|{_AFTERNOON}", written.lower())
    if half:
        hours = [hour % 12 + (0 if half[1] else 12)]
    else:
        hours = [hour, hour + 12] if hour < 12 and written[0] != "0" else [hour]
    times = tuple((each, minute) for each in hours)
    may_count_points = not half and written[-1] in "点點时時시"  # `以下3点`, or `一点`: a little
    readings = (*times, hour) if may_count_points else times
    return _Figure(written, readings, (*times, hour), not may_count_points or written[0].isdigit())


def _number(found: re.Match[str], value: Decimal) -> _Figure:
    """A number with a unit is supported by the same amount, or by the same number with no unit."""
    digits, scale = found["digits"] or "", (found["scale"] or "").lower()
    unit = (found["unit"] or found["of_range"] or found["before"] or "").strip()
    value += Decimal("0.5") if found["half"] or found["and_a_half"] else 0
    size = numbers.scaled(value, scale)
    values = [-size if found["sign"] else size]
    if scale in ("k", "m", "b"):  # or a unit, such as metres
        values.append(-value if found["sign"] else value)
    held = [*values, size]
    if " " in digits and " 0" not in digits:  # `10 200` may be two cells of a table; `1 030` not
        held += map(Decimal, _pieces(digits))
    unit = "个月" if unit == "月" else unit
    amounts = [amount for each in values for amount in numbers.amounts(each, unit)]
    kinds = tuple(kind for _, kind in amounts)
    readings = (*amounts, *((each, None) for each in values)) if amounts else tuple(values)
    with_units = (numbers.amounts(each, unit) or [(each, None)] for each in held)
    supports = (*held, *kinds, *(amount for each in with_units for amount in each))
    if digits or (value > 10 and len(found["words"]) > 1):
        return _Figure(found[0], readings, supports)
    # A small number in words and with no unit mostly counts the answer's own points: "two ways".
    # "One day" and "one second" are sayings, unless a source gives another length of time.
    is_count = any(kind in numbers.COUNTS for kind in kinds)
    is_idle = (is_count and value <= 1) or re.compile(_COUNTS_NOTHING).match(
        found.string, found.start()
    )
    rivals = kinds if is_count or value <= 1 else ()
    return _Figure(found[0], readings, supports, bool(amounts) and not is_idle, rivals)
