"""Finds the citations in an answer."""

import re
from collections.abc import Collection

from pytest_aigate.checks.rules.visible_text import without_code
from pytest_aigate.util.words import JOINING, folded

_SOURCE = (
    r"sources?|citations?|(?:[资資]料|信息)?[来來]源|出[处處自典]|引用|출처"
    r"|[参參][考见見照](?:[资資]料|文[献獻档檔])?|依[据據]"
)
_MARK = (
    r"[\[［](?P<square>[^\[\]［］\n]{1,300})[\]］](?:\((?P<link>[^()\s]{0,2000})\))?"
    r"|[【〔](?P<lenticular>[^【】〔〕\n]{1,300})[】〕]"
    rf"|[(（](?i:{_SOURCE}) ?[:：] ?(?P<round>[^()（）\n]{{1,300}})[)）]"
)
_LABEL = (
    rf"(?i)(?:{_SOURCE}|doc(?:ument)?s?|ref|cite|id|文[档檔献獻]|[资資]料)"
    rf"(?: ?[:：=] ?| (?=\S+$)|(?<=[{JOINING}])(?=\d+$))"
)
_ID = r"\w[\w./:#?=&%@+~-]*"
_LOCATOR = r"(?i)(?:pp?\.?|pages?|section|§) ?[\d.–-]+|第 ?\S{1,8} ?[页頁章节節条條段]"
_FILE_SEARCH = r"(?P<place>[\d:]+)†(?P<file>.+)"  # as OpenAI's file search writes them
_NO_FILE = r"source|L\d+(?:-L\d+)?"
_BEFORE_A_LABEL = r"(?:^|[\n>→在到]|[点點单單][击擊]|[进進]入|[选選][择擇]|打[开開]|前往|[为為])\Z"
_EDITORIAL = {"sic", "x", "masked", "hidden", "redacted", "注", "注意", "图片", "表情"}


def cited(text: str, known: Collection[str] = ()) -> list[str]:
    """The ids in marks such as `[returns-policy]`, `[1, 2]`, `[source: a]` and `【3】`.

    A link, or several words in brackets, is a citation only if `known` ids have that form too.
    """
    return [name for mark in re.finditer(_MARK, without_code(text)) for name in _ids(mark, known)]


def without_marks(text: str, known: Collection[str] = ()) -> str:
    return re.sub(_MARK, lambda mark: " " if _ids(mark, known) else mark[0], text)


def _could_be_id(mark: re.Match[str], known: Collection[str]) -> bool:
    """A citation follows the words that it supports, unlike a heading or the name of a button."""
    before = mark.string[max(mark.start() - 8, 0) : mark.start()].rstrip(" *#-")
    after = mark.string[mark.end() : mark.end() + 8].lstrip(" *:：")[:1]
    is_label = re.search(_BEFORE_A_LABEL, before) or (before[-1] in "。！？!?" and after.isalnum())
    return not is_label and (not after.isalnum() or not "".join(known).isascii())


def _ids(mark: re.Match[str], known: Collection[str]) -> list[str]:
    inner = (mark["square"] or mark["lenticular"] or mark["round"]).strip().removeprefix("^")
    if by_file_search := re.fullmatch(_FILE_SEARCH, inner):
        file = by_file_search["file"]
        return [by_file_search["place"] if re.fullmatch(_NO_FILE, file) else file]
    for whole in (inner, mark["link"]):
        if whole in known:
            return [whole]
    if (link := mark["link"]) is not None and not inner.isdecimal():
        return [link] if "://" in link and any("://" in each for each in known) else []
    if inner.lower() in _EDITORIAL:
        return []
    spellings = {folded(each): each for each in known} if not inner.isascii() else {}
    ids: list[str] = []
    has_prose, is_labelled = False, bool(mark["round"])
    for part in map(str.strip, re.split("[,;，；、]", inner)):
        if part not in known and (label := re.match(_LABEL, part)):
            part, is_labelled = part[label.end() :], True
        if part not in known and not part.isascii():
            part = folded(part.strip("《》"))
            part = spellings.get(part, part)
        if part not in known and (span := re.fullmatch(r"(\d\d?) ?[-–] ?(\d\d?)", part)):
            ids += map(str, range(int(span[1]), int(span[2]) + 1))
        elif part in known or not (ids and re.fullmatch(_LOCATOR, part)):
            ids += [part] if part else []
            # Chinese puts headings such as 【温馨提示】 in brackets, and has no spaces to tell by.
            is_words = re.fullmatch(f"[{JOINING}]+", part) and not _could_be_id(mark, known)
            has_prose |= bool(is_words) or not re.fullmatch(_ID, part)
    if is_labelled or not has_prose or any(each in known for each in ids):
        return ids
    return [inner] if inner[:1].isupper() and any(" " in each for each in known) else []
