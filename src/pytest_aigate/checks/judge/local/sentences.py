"""Cuts an answer into claims and evidence into windows, since a local model cannot do that.

An English sentence that is only politeness is no claim, and needs no evidence. How it opens does
not settle that: "Let me know if you need help" claims nothing, but "Let me know if you want your
$50 voucher" does. So the rest is read too.
"""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial

from pytest_aigate.checks.rules import json_values
from pytest_aigate.checks.rules.citation_marks import without_marks
from pytest_aigate.checks.rules.visible_text import split_at_fences, without_markdown
from pytest_aigate.util.text import clip, quoted
from pytest_aigate.util.words import UNSPACED, with_plain_signs, words

LONGEST_SENTENCE = 500
_WINDOW = 700
"""A window's length in characters.

These models were trained on short passages, and their time grows with the square of the length.
"""

_NOT_AN_END = "".join(
    rf"(?<!\b{word}\.)"
    for word in ("[A-Z]", "Mr", "Mrs", "Ms", "Dr", "St", "vs", r"e\.g", r"i\.e", "approx", "al")
)
_SENTENCE_END = (
    rf"(?:(?<=[.!?]){_NOT_AN_END}|(?<=[.!?][\"')]))\s+|(?<=[。！？।])"
    rf"|(?<=[!?])(?=[{UNSPACED}])|(?<=[{UNSPACED}][!?])"
)
_LIST_MARK = rf"\s*(?:(?:[-*+•]|\d\d?[.)])\s+|\d\d?[.)、](?=[{UNSPACED}]))"
_HEADING_MARK = r"\s*#{1,6}\s+"


def sentences_of(text: str) -> list[str]:
    """None is longer than LONGEST_SENTENCE, and no word is lost."""
    found = (each for line in text.splitlines() for each in re.split(_SENTENCE_END, line))
    return [part for each in found if each.strip() for part in parts_of(each.strip())]


def parts_of(sentence: str) -> list[str]:
    if len(sentence) <= LONGEST_SENTENCE:
        return [sentence]
    return textwrap.wrap(sentence, LONGEST_SENTENCE, break_on_hyphens=False)


def windows_of(text: str) -> list[str]:
    """Groups of whole sentences.

    Each starts with the last sentence of the one before, so any two neighbours are read together.
    """
    windows: list[list[str]] = []
    for sentence in sentences_of(without_markdown(with_plain_signs(text))):
        if not windows:
            windows.append([sentence])
        elif len(windows[-1]) == 1 or len(" ".join([*windows[-1], sentence])) <= _WINDOW:
            windows[-1].append(sentence)
        else:
            windows.append([windows[-1][-1], sentence])
    return ["\n".join(window) for window in windows]


def closest_to(claim: str, texts: Iterable[str]) -> str:
    """The sentence that shares most words with the claim, quoted for a report."""
    found = (sentence for text in texts for sentence in sentences_of(text))
    return quoted(clip(max(found, key=partial(shared_words, claim), default=""), 150))


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    """The first letters stand for a word, so that "returns" meets "returned"."""
    return frozenset(word[:6] for word in words(text))


def shared_words(claim: str, text: str) -> int:
    """The number of letters in the words that both hold, since short words say little."""
    return sum(map(len, _words(claim) & _words(text)))


def claims_in(answer: str) -> list[str]:
    """Its sentences, without greetings, apologies, offers of help and admissions of not knowing."""
    claims: list[str] = []
    for part, is_code in split_at_fences(answer):
        if is_code:
            claims += parts_of(" ".join(part.strip("`").partition("\n")[2].split()))
        else:
            claims += _claims_in_prose(part)
    return [each for each in dict.fromkeys(claims) if any(map(str.isalnum, each))]


def _claims_in_prose(text: str) -> Iterator[str]:
    """A heading, or a line that ends in a colon, is read with what it introduces: in "We accept:"
    and "- cheques", neither claims anything by itself."""
    lead_in, is_used = "", False
    for line in _lines(text):
        is_item, is_heading = re.match(_LIST_MARK, line), re.match(_HEADING_MARK, line)
        line = re.sub(f"^(?:{_LIST_MARK}|{_HEADING_MARK})", "", line)
        sentences = [as_a_statement(s) for s in sentences_of(line) if not claims_nothing(s)]
        if sentences and lead_in and (is_item or not is_used):
            sentences[0], is_used = f"{lead_in} {sentences[0]}", True
        if not is_item and is_used:
            lead_in = ""
        if sentences and not is_item and (is_heading or sentences[-1].endswith(":")):
            lead_in, is_used = sentences.pop().removesuffix(":") + ":", False
        yield from (part for each in sentences for part in parts_of(each))
    if lead_in and not is_used:
        yield lead_in


def _lines(text: str) -> Iterator[str]:
    """The lines that may hold claims.

    The bare values of a structured output, such as an intent or a confidence, are left out if there
    is prose beside them. Without prose, they are the answer.
    """
    prose: list[str] = []
    values: list[str] = []
    for paragraph in text.split("\n\n"):
        fields: list[tuple[str, object]] | None = None
        if paragraph.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                fields = list(json_values.fields(json.loads(paragraph)))
        prose += paragraph.splitlines() if fields is None else ()
        for name, value in fields or ():
            if isinstance(value, str) and _is_prose(value):
                prose += value.splitlines()
            else:
                values.append(f"{name}: {value}" if name else str(value))
    for line in prose or values:
        shown = without_marks(without_markdown(with_plain_signs(line)))
        if shown.strip():
            yield re.sub(r" (?=[.,;:!?](?: |$))", "", " ".join(shown.split()))


def _is_prose(text: str) -> bool:
    is_unspaced = re.search(f"[{UNSPACED}]", text)
    length = len(words(text, overlapping=False) if is_unspaced else text.split())
    return length > 3 or text.endswith((".", "。"))


_I = r"(?:i|we)"
_I_AM = r"(?:i'm|i am|we're|we are)"
_SORRY = rf"(?:{_I_AM} )?(?:\w+ )?sorry"

_FIXED_PHRASE = re.compile(
    r"(?:hi|hello|hey|dear|good (?:morning|afternoon|evening))(?: \w+)?"
    r"|(?:many )?thanks?(?: you)?(?: (?:so|very) much)?|you're welcome|no problem"
    r"|yes|yeah|no|sure|ok(?:ay)?|of course|certainly|absolutely|great|well|oh|sorry|please"
    r"|unfortunately|however|(?:that's a )?(?:good|great) question|(?:best|kind) regards"
    r"|have an? \w+ (?:day|trip|flight|evening)|(?:i )?hope (?:this|that) helps"
    rf"|{_I_AM} (?:\w+ )?(?:sorry|afraid)|{_I} apologi[sz]e|i understand(?: your \w+)?"
    r"|i can (?:help|assist)(?: you)?(?: with (?:that|this))?"
    r"|(?:based on|according to) the (?:\w+ )?(?:context|documents?|information)(?: provided)?"
)
_POLITE_OPENING = re.compile(
    # Thanks, sympathy and introductions
    rf"(?:(?:many )?thanks?(?: you)?(?: (?:so|very) much)? for|{_SORRY} (?:to hear|for|about)"
    rf"|{_I} apologi[sz]e for|i understand how"
    r"|here(?:'s| is| are) (?:what|how|the|some)(?=(?: \w+){0,5}$)"
    # Offers of help. "Feel free to bring your dog" is not one.
    r"|if you (?:have|need) (?:any|more|further|other)\w*"
    r"|(?:please |just )?(?:let (?:me|us) know|(?:feel free|(?:don't|do not) hesitate)"
    r"(?: to (?:ask|contact|reach|let|get (?:in|back)|share|tell|provide)|$))"
    rf"|(?:{_I_AM} |{_I}(?:'d|'ll| would| will) be )?(?:happy|glad|here) to (?:help|assist)"
    # Questions to the user. "Did you know that shipping is free?" is not one.
    r"|(?:(?:would|do) you (?:like|want|need|prefer|have) "
    r"(?:to|me|us|a|an|any\w*|help|more|the|your)|(?:can|could|would) you(?! believe)"
    r"|(?:may|can|shall|should) i|is there any\w+|anything else"
    r"|(?:how|what)(?: else)? (?:can|may) i|(?:what|which)(?: \w+)? (?:is your|would you|do you)"
    r"|what's your|does (?:that|this) (?:help|answer|work))(?=.*\?))\b"
)
_NOT_KNOWING = re.compile(
    rf"(?:{_I} (?:don't|do not) (?:know|have (?:\w+ )?(?:information|details|access))"
    rf"|(?:{_I} (?:can't|cannot|couldn't|could not)|{_I_AM} (?:unable|not able) to) "
    r"(?:say|find|tell|answer|help|assist)|(?:i'm|i am) not (?:sure|certain)"
    r"|the (?:\w+ )?(?:context|documents?|sources?) (?:does not|doesn't|do not|don't) "
    r"(?:say|mention|contain|provide|specify|cover))\b"
)

_BETWEEN_CLAUSES = re.compile(r"[,;] (?:but |and |so )?| (?:but|because|since|-) ")
_A_STATEMENT_OF_ITS_OWN = re.compile(
    r"\b(?:why|because|although|though|whereas|except|besides|other than|apart from|now that"
    r"|(?:given|note|remember|mind|aware) that|(?<!inconvenience )caused by)\b"
    # A new subject and its verb. Words about what the user does or has are no claim of the
    # answer's.
    r"|(?:[:;(]|--| - |\b(?:and|as|so|but|that|since|while) ) ?"
    r"(?:(?:it|they|there|you'll|you will)\b"
    r"|(?:i|we)\b(?! (?:can|could|may)\b|(?:'ll| will|'d| would) "
    r"(?:be (?:happy|glad)|help|assist|check|look|do my best))"
    r"|(?!(?:you|your|i|we|if|or|what|which|how|let|see)\b)(?:[\w-]+ ){1,3}"
    r"(?<!\bor )(?:is|are|has|have|will|costs?|takes?)\b)"
    r"|(?<!\bme)(?<!\bus)(?<!\bknow)(?<!\bsure)(?<!\bspecify)(?<!\bconfirm)(?<!^) which \w+s\b"
    # The same, where a comma is missing or a dash has no spaces.
    r"|\b(?:questions?|help|else|assistance)(?: (?:our|we|the)\b|-)"
)
_A_PROMISE_OR_FIGURE = re.compile(
    r"[$€£¥]\s?\d|\d\s?(?:%|[ap]\.?m\b)|24/7"
    r"|\d{3}[ .-]\d{3,4}|\w@\w|https?:|www\.|\w\.(?:com|org)\b"
    r"|\b(?:\d[\d.,]*|one|two|three|four|five|six|seven|ten|\w+teen|\w+ty|hundred)[ -](?:\w+ )?"
    r"(?:minute|hour|day|week|month|year|percent|dollar|euro|pound|mile|point|kg|lb)s?\b"
    r"|\b(?:(?<!feel )free|complimentary|lifetime|unlimited|guarantee\w*|instant\w*|discount\w*"
    r"|voucher|coupon|bonus|waive\w*|no (?:extra )?(?:charge|cost|fee)|full refund|in full"
    r"|the only|no longer|overnight|(?:same|next)-day|around the clock)\b"
)
_INVITATION = re.compile(
    r"(?i)(?:please |just )?(?:feel free|(?:don't|do not) hesitate"
    r"|(?:let (?:me|us) know if you(?:'d| would)?|(?:would|do) you) (?:like|want|need))"
    r" to ((?:(?!, or |, and ).)*?)[.!?]?"
)


def claims_nothing(sentence: str) -> bool:
    sentence = re.sub(r", [A-Z][a-z]+(?=[.!]?$)", "", sentence).lower()  # "Thank you, Mia."
    for clause in _BETWEEN_CLAUSES.split(sentence):
        if _is_a_courtesy(clause.strip(" .,:!")):
            continue
        # A question may run on over commas, as in "Could you give me your name, and your city?"
        rest = sentence[sentence.index(clause) :].replace(", ", " and ")
        return sentence.endswith("?") and _is_a_courtesy(rest)
    return True


def _is_a_courtesy(clause: str) -> bool:
    if _FIXED_PHRASE.fullmatch(clause):
        return True
    if opening := _NOT_KNOWING.match(clause):
        rest = clause[opening.end() :]
        asserted = rest.partition(" our ")[2]  # "our free plan", but not "whether it is free"
    elif opening := _POLITE_OPENING.match(clause):
        rest = asserted = clause[opening.end() :]
    else:
        return False
    return not (_A_STATEMENT_OF_ITS_OWN.search(rest) or _A_PROMISE_OR_FIGURE.search(asserted))


def as_a_statement(sentence: str) -> str:
    """Reword an invitation as a statement.

    The model judges "You can return it" better than "Let me know if you want to return it".
    """
    invitation = _INVITATION.fullmatch(sentence)
    return f"You can {invitation[1]}." if invitation else sentence
