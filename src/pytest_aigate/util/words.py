"""Text as its reader sees it, and the words in it, in any script.

Unicode's NFKC would be the obvious way to even out text, but it also changes meanings: it turns
`10²` into `102`, and `①5` into `15`. So its table is applied to all but such characters.
"""

import re
import unicodedata
from functools import cache

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\U00020000-\U000323af"
)
"""For a character class: Thai, Lao, Burmese, Khmer, Japanese and Chinese, which have no spaces."""
JOINING = f"{UNSPACED}\uac00-\ud7af"
"""Those and Korean, whose letters also follow a digit or a Latin word with no space."""

_LOOK_ALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-"),
    **dict.fromkeys("‘’‚‛ʼ『』", "'"),
    **dict.fromkeys("“”„‟«»「」", '"'),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),  # these take no room at all
    "〜": "~",
}
_OPTIONAL_SPACE = (
    rf"(?<=[{JOINING}]) +(?![ {JOINING}])|(?<![ {JOINING}]) +(?=[{JOINING}。、])"
    rf"|(?<=[{JOINING}][,:;!?()\"]) +|(?<=[。、]) +|(?<! ) +(?=[(\"][{JOINING}])"
)


@cache
def plain_sign(sign: str) -> str:
    """The usual spelling of one character, such as `%` for `％` and `kg` for `㎏`."""
    if sign in _LOOK_ALIKES:
        return _LOOK_ALIKES[sign]
    form, *codes = unicodedata.decomposition(sign).split() or [""]
    has_own_meaning = form in ("<super>", "<sub>", "<circle>") or unicodedata.category(sign) == "No"
    if has_own_meaning or not form.startswith("<"):
        return sign
    return "".join(plain_sign(chr(int(code, 16))) for code in codes)


def with_plain_signs(text: str) -> str:
    """One spelling for accents, widths, line ends, spaces, dashes and quotes that look alike."""
    text = text.replace("\r\n", "\n")
    if text.isascii():
        return text
    # In `满100，200元封顶` the comma ends a clause, and must not join two numbers into one.
    text = re.sub("，(?<=[0-9]，)(?=[1-9])", ", ", unicodedata.normalize("NFC", text))
    for sign in set(text):
        if plain_sign(sign) != sign:
            text = text.replace(sign, plain_sign(sign))
    return unicodedata.normalize("NFC", text)


def without_optional_spaces(text: str) -> str:
    """Plain text in which `30 天` is `30天`.

    A space between two digits stays, and so does one between two Chinese words.
    """
    return text if text.isascii() else re.sub(_OPTIONAL_SPACE, "", text)


def as_read(text: str) -> str:
    """For comparing wording whatever its signs and optional spaces."""
    return without_optional_spaces(with_plain_signs(text))


def folded(text: str) -> str:
    """One line, for comparing wording whatever its letter case, signs and spacing."""
    return without_optional_spaces(" ".join(with_plain_signs(text).casefold().split()))


def words(text: str, *, letters: int = 2, overlapping: bool = True) -> list[str]:
    """The words, in lower case and with plain signs.

    Only a dictionary could find the words of a script without spaces. There, as in search engines,
    any two `letters` in a row stand for one: `退货期限` gives `退货`, `货期` and `期限`. To count
    words, turn `overlapping` off, which gives `退货` and `期限`.
    """
    text = with_plain_signs(text).casefold()
    if text.isascii():
        return re.findall(r"\w+", text)
    import regex  # to `re`, the vowel signs of Hindi are no part of a word

    found: list[str] = []
    for run, word in regex.findall(rf"(?V1)([{UNSPACED}]+)|([\w\p{{No}}--[{UNSPACED}]]+)", text):
        starts = range(len(run) - letters + 1) if overlapping else range(0, len(run), letters)
        found += [run[start : start + letters] for start in starts] or [run or word]
    return found
