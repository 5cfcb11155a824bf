"""Reads a number and its unit as people write them: in digits, or in English or Chinese words."""

import re
from decimal import Decimal
from functools import cache

from pytest_aigate.util.words import with_plain_signs

_FORMS = (
    # pattern, grouping characters, decimal mark
    (re.compile(r"(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?"), "", "."),
    (re.compile(r"[1-9]\d{0,2}(?:(?:,\d{2})*,\d{3}|(?:[, '_]\d{3})+)(?:\.\d+)?"), ", '_", "."),
    (re.compile(r"[1-9]\d{0,2}(?:(?:[. ]\d{3})+,\d+|(?:\.\d{3}){2,})"), ". ", ","),
    (re.compile(r"\d+,\d{1,2}|0,\d+"), "", ","),
)
_DECORATED = re.compile(r"([-+]?)[$€£¥₹₩]? ?([-+]?)(.+?) ?[$€£¥₹₩]?\.?")
_LONGEST = 400


def parse_number(text: str) -> Decimal | None:
    """`1,234.50`, `1.234,50`, `$5` and `42.` are numbers. `1,234` is 1234 and `1.234` is 1.234."""
    text = with_plain_signs(text.strip().replace("，", ","))
    found = _DECORATED.fullmatch(text) if len(text) <= _LONGEST else None
    if not found or (found[1] and found[2]):
        return None
    sign, digits = found[1] or found[2], found[3]
    for form, grouping, mark in _FORMS:
        if form.fullmatch(digits):
            plain = "".join(each for each in digits if each not in grouping)
            return Decimal(sign + plain.replace(mark, "."))
    return None


def _sizes(table: str) -> dict[str, Decimal]:
    """From `1 g gram, 1000 kg`, the size that each name stands for."""
    entries = map(str.split, table.split(","))
    return {name: Decimal(size) for size, *names in entries for name in names}


_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = (
    {word: value for value, word in enumerate(_SMALL.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {sign: value for value, sign in enumerate("零一二三四五六七八九")}
    | {"〇": 0, "两": 2, "兩": 2, "a": 1}
)
SCALES = _sizes(
    "10 十, 100 hundred 百, 1000 thousand k 千 천, 10000 万 萬 만, 1000000 million m, "
    "100000000 亿 億 억, 1000000000 billion b bn, 1000000000000 trillion"
)

_MONEY = {
    "dollars": "1 $ usd dollar 美元 美金 ドル 달러, 0.01 cent 美分",
    "euros": "1 € eur euro 欧元 歐元 ユーロ",
    "sterling": "1 £ gbp pound 英镑 英鎊",
    "yuan": "1 ¥ cny rmb yuan 元 块 塊 块钱 人民币 元人民币",
    "yen": "1 ¥ jpy yen 円 日元 日圓",
    "won": "1 ₩ krw 원 韩元",
    "rupees": "1 ₹ inr rs rs. rupee 卢比",
    "Hong Kong dollars": "1 hkd 港元 港币",
}
_MEASURES = {
    "share": "1 % percent 百分之 パーセント 퍼센트",
    "share to pay": "1 折",
    "time": "0.001 ms millisecond 毫秒, 1 s sec second 秒 秒钟 초, "
    "60 min minute 分钟 分鐘 分間 분, 3600 h hr hour 小时 小時 钟头 時間 시간, "
    "86400 day 天 日 工作日 自然日 営業日 일, 604800 week 周 週 星期 주",
    "months": "1 month 个月 個月 ヶ月 か月 カ月 개월, 12 year yr 年 周年 岁 周岁 歲 歳 년",
    "mass": "0.000001 mcg μg microgram 微克, 0.001 mg milligram 毫克, 1 g gram 克, 500 斤, "
    "1000 kg kilo kilogram 千克 公斤, 1000000 tonne 吨 噸, "
    "28.349523125 oz ounce 盎司, 453.59237 lb pound 磅",
    "length": "0.001 mm millimeter millimetre 毫米, 0.01 cm centimeter centimetre 厘米 公分, "
    "1 m meter metre 米, 1000 km kilometer kilometre 千米 公里, "
    "0.0254 inch inches 英寸, 0.3048 ft foot feet 英尺, 1609.344 mile 英里",
    "volume": "0.001 ml milliliter millilitre 毫升, 1 l liter litre 升",
    "data": "1 kb, 1000 mb, 1000000 gb, 1000000000 tb",
    "power": "1 w watt 瓦, 1000 kw kilowatt 千瓦",
    "doses": "1 iu",
    "times": "1 time 次 遍 倍 회",
    "pieces": "1 item tablet pill 件 片 粒 瓶 盒 张 張",
    "Celsius": "1 °c 摄氏度",
    "Fahrenheit": "1 °f 华氏度",
}
COUNTS = ("times", "pieces")
_UNITS = {kind: _sizes(table) for kind, table in (_MONEY | _MEASURES).items()}


def _any_of(*kinds: str) -> str:
    """A pattern for the units of these kinds. One in Latin letters may be plural, and ends a word.

    `5G` is a network.
    """
    names = sorted({name for kind in kinds for name in _UNITS[kind]}, key=len, reverse=True)
    latin = "|".join(name for name in names if re.fullmatch("[a-z]+", name))
    others = "|".join(re.escape(name) for name in names if not re.fullmatch("[a-z]+", name))
    return rf"(?:(?!(?-i:G)\b)(?:{latin})s?(?![a-z])|{others})"


UNIT, CURRENCY = _any_of(*_UNITS), _any_of(*_MONEY)
_LARGE = r"(?:hundred|thousand|[mb]illion|trillion)\b"
SCALE = rf" ?(?:{_LARGE}|(?!千[克米瓦卡]|百分)[百千万萬亿億천만억]{{1,3}})"

_ONES = "|".join(_SMALL.split()[1:10])
_UNDER_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{_ONES}))?|{_SMALL.replace(' ', '|')})\b"
ENGLISH = rf"(?:{_UNDER_100}|a(?=[ -]{_LARGE}))(?:[ -]{_LARGE}(?:(?: and)? {_UNDER_100})?){{0,6}}"
_DIGIT = "[一二两兩三四五六七八九]"
CHINESE = (
    rf"(?:[一二][〇零一二三四五六七八九]{{3}}(?=年)|(?:{_DIGIT}|十{_DIGIT}?|零(?=点))"
    rf"(?:(?!千[克米瓦卡])[十百千万萬亿億]零?{_DIGIT}?){{0,12}}"
    r"(?:点[零一二三四五六七八九]{1,9}(?![十刻分])[万萬亿億]?)?)"
)


def number_of(words: str) -> Decimal:
    """The value of a match for ENGLISH or CHINESE. `两万五` is short for 25,000."""
    if not words.isascii() and all(sign in _VALUES or sign == "点" for sign in words):
        return Decimal("".join(str(_VALUES.get(sign, ".")) for sign in words))
    if decimal := re.fullmatch("(.+)点(.+?)([万萬亿億]?)", words):
        return scaled(number_of(decimal[1]) + number_of(f"零点{decimal[2]}"), decimal[3])
    parts: list[Decimal] = []
    for word in re.findall(r"[a-z]+|[^\W a-z]", words.lower()):
        if word in _VALUES:
            parts.append(Decimal(_VALUES[word]))
        elif word in SCALES:  # a scale multiplies all the smaller parts before it
            smaller = Decimal(0)
            while parts and parts[-1] < SCALES[word]:
                smaller += parts.pop()
            parts.append((smaller or 1) * SCALES[word])
    if re.search(f"[百千万萬亿億]{_DIGIT}$", words):
        parts[-1] *= SCALES[words[-2]] / 10
    return sum(parts, Decimal(0))


def scaled(value: Decimal, scale: str) -> Decimal:
    """The value times a match for SCALE, such as `million` or `百万`."""
    for name in re.findall(r"[a-z]+|\S", scale.lower()):
        value *= SCALES.get(name, 1)
    return value


def amounts(value: Decimal, unit: str) -> list[tuple[Decimal, str | None]]:
    """What a number with a match for UNIT may mean: two weeks and 14 days give the same."""
    return [(value * size, kind) for size, kind in _meanings_of(unit.lower())]


@cache
def _meanings_of(unit: str) -> list[tuple[Decimal, str]]:
    found = [(sizes[unit], kind) for kind, sizes in _UNITS.items() if unit in sizes]
    return found if found or not unit else _meanings_of(unit[:-1])  # a plural


_WHOLE_AMOUNT = (
    rf"(?i)(?:百分之|{CURRENCY} ?)?(?P<minus>负|負|minus )?"
    rf"(?:(?P<words>{ENGLISH}|{CHINESE}|零)|(?P<digits>.+?)(?P<scale>{SCALE})?)"
    rf" ?(?:{CURRENCY}整?|%|percent|[个個件次人名位只本张張条條台份개명])?[.。]?"
)


def read_amount(text: str) -> Decimal | None:
    """The number that the whole text gives, such as `forty-two`, `20%`, `128元` or `1.5万`.

    Money and things are counted. A measure is no bare number: `5 mg` may stand where 5 g was meant.
    """
    if (number := parse_number(text)) is not None or len(text) > _LONGEST:
        return number
    found = re.fullmatch(_WHOLE_AMOUNT, with_plain_signs(text.replace("，", ",")).strip())
    if not found:
        return None
    number = number_of(found["words"]) if found["words"] else parse_number(found["digits"])
    if number is not None and found["scale"]:
        number = scaled(number, found["scale"])
    return number.copy_negate() if number and found["minus"] else number
