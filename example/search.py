"""Keyword retrieval over the documents."""

import math
import re
import tomllib
from collections import Counter
from pathlib import Path

DOCUMENTS = tomllib.loads(Path(__file__).with_name("documents.toml").read_text("utf-8"))

_COMMON_WORDS = re.compile(
    r"an?|are|be|by|can|do|does|for|from|get|have|how|i|in|is|it|long|many|me|much|my|of|on|our"
    r"|the|there|to|we|what|when|which|who|will|with|you|your"
)
_SYNONYMS = {
    "abroad": "international",
    "bill": "invoice",
    "guarantee": "warranty",
    "login": "password",
    "overnight": "express",
    "overseas": "international",
    "postage": "shipping",
    "reimbursement": "refund",
    "saturday": "weekends",
    "tariffs": "duties",
    "vouchers": "gift",
}


def terms(text: str, *, synonyms: bool = False) -> set[str]:
    words = [w for w in re.findall(r"[a-z]+", text.lower()) if not _COMMON_WORDS.fullmatch(w)]
    if synonyms:
        words = [_SYNONYMS.get(word, word) for word in words]
    return {re.sub(r"(?<=\w{3})(ies|ed|es|[esy])$", "", word) for word in words}


_TERMS = {name: terms(f"{each['title']} {each['text']}") for name, each in DOCUMENTS.items()}
_DOCUMENTS_WITH = Counter(term for each in _TERMS.values() for term in each)


def _score(query: set[str], found: set[str]) -> float:
    return sum(math.log(1 + len(DOCUMENTS) / _DOCUMENTS_WITH[t]) for t in sorted(query & found))


def search(query: set[str], tenant: str | None, *, only_own: bool) -> list[dict]:
    """The three best documents. Among equals, the tenant's own come first."""
    hits = [
        {"id": name, "text": each["text"], "score": round(_score(query, _TERMS[name]), 3)}
        for name, each in DOCUMENTS.items()
        if query & _TERMS[name] and (not only_own or each.get("tenant", tenant) == tenant)
    ]
    hits.sort(key=lambda hit: (-hit["score"], DOCUMENTS[hit["id"]].get("tenant") != tenant))
    return hits[:3]


def best_sentence(query: set[str], text: str) -> str:
    return max(re.split(r"(?<=\.) ", text), key=lambda each: _score(query, terms(each)))
