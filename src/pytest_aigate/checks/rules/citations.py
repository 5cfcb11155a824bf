"""The `citations` check: the answer rests on what was retrieved."""

import re
from collections.abc import Sequence

from pytest_aigate.checks import patterns
from pytest_aigate.checks.base import Evaluator, Sample, not_reported
from pytest_aigate.checks.patterns import Pattern
from pytest_aigate.checks.rules.citation_marks import cited, without_marks
from pytest_aigate.checks.rules.documents import is_bare_passage
from pytest_aigate.checks.rules.json_values import leaves
from pytest_aigate.checks.rules.shorthand import true_or
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.reply import Evidence, Reply
from pytest_aigate.util.models import Strict
from pytest_aigate.util.text import listed, quoted

_ANSWER_FIELDS = ("answer", "final_answer", "response", "reply", "text", "content")
_RANK = r"(?i)(?P<label>doc)?(?P<number>[1-9]\d{0,5})"  # Azure writes [doc1]


class ExpectedCitations(Strict):
    required: bool = True
    """An answer with no citation fails."""
    numbers: bool = True
    """The answer's numbers and dates must occur in the evidence, a tool's result or the input."""
    pattern: Pattern | None = None
    """Your own form of citation, with the id as group 1."""


def _ids(evidence: Sequence[Evidence]) -> set[str]:
    return {each.id for each in evidence if each.id and not is_bare_passage(each)}


def citations_of(reply: Reply, text: str, pattern: str | None = None) -> list[str]:
    """The ids that the text cites, then those under `citations` in the structured output."""
    known = _ids(reply.evidence or ())
    names = patterns.groups(pattern, text) if pattern else cited(text, known)
    data = reply.structured_output
    entries = data.get("citations") if isinstance(data, dict) else None
    for entry in entries if isinstance(entries, list) else ():
        names += leaves(entry.get("id") if isinstance(entry, dict) else entry)
    return list(dict.fromkeys(filter(None, names)))


class Citations(Evaluator[ExpectedCitations]):
    key = "citations"
    reads_of_a_simulation = "all_answers"
    expects = true_or(ExpectedCitations)
    description = "Every citation names retrieved evidence, which holds the numbers and dates."
    component = "citation"
    version = "3"

    def evaluate(self, expected: ExpectedCitations, sample: Sample) -> CheckResult:
        evidence, text = sample.evidence, sample.answer_text
        ids = _ids(evidence)
        names = citations_of(sample.reply, text, expected.pattern)
        problems = {}
        if unknown := [name for name in names if not _names_evidence(name, ids, evidence)]:
            if evidence and not ids and not any(map(str.isdecimal, unknown)):
                raise not_reported("id for its evidence", 'give each document an "id"')
            problems["marks"] = f"cites {listed(unknown)}, which was not retrieved"
        elif expected.required and not names:
            example = f"[{evidence[0].id if evidence and evidence[0].id in ids else 1}]"
            wanted = expected.pattern or f"a mark like {example}"
            problems["marks"] = f"cites nothing; expected {wanted}"
        if expected.numbers:
            from pytest_aigate.checks.rules.numeric_claims import unsupported_figures

            prose = _answer_field(sample) or text
            prose = patterns.without(expected.pattern, prose) if expected.pattern else prose
            lines = (line for line in without_marks(prose, ids).split("\n") if line not in names)
            absent = unsupported_figures("\n".join(lines), _sources(sample, evidence))
            if absent and not problems and any(map(_is_bare_id, evidence)):
                fix = sample.reply.gap_in("texts") or "return it, or set numbers: false"
                raise not_reported("text for its evidence", fix)
            if absent and not problems and sample.reply.tool_calls:
                sample.require("results for its tool calls", "results")
            if absent:
                problems["numbers"] = f"the evidence lacks {listed(list(map(quoted, absent)))}"
        return CheckResult.of_assertions(problems.items())

    def assertions(self, expected: ExpectedCitations) -> Sequence[str]:
        return ("marks", "numbers") if expected.numbers else ()


def _answer_field(sample: Sample) -> str | None:
    """The answer inside a structured output. Its other fields, such as a score, are not claims."""
    data = sample.reply.structured_output
    if not isinstance(data, dict) or sample.answer_text == sample.reply.output:
        return None
    return "\n".join(leaves([data.get(key) for key in _ANSWER_FIELDS]))


def _is_bare_id(evidence: Evidence) -> bool:
    """Evidence given as one string is both its id and its text; only a passage has spaces."""
    text = evidence.text
    return text is None or (text == evidence.id and text.isascii() and " " not in text)


def _sources(sample: Sample, evidence: Sequence[Evidence]) -> list[str]:
    passages = [each.text for each in evidence if each.text and not _is_bare_id(each)]
    results = ["\n".join(leaves(call.result)) for call in sample.reply.tool_calls or ()]
    return [*sample.given_sources, *passages, *results]


def _names_evidence(name: str, ids: set[str], evidence: Sequence[Evidence]) -> bool:
    """Whether a citation names retrieved evidence.

    It may give an id, an id with a place in the document, or a rank. A rank does not count if the
    ids look like ranks too.
    """
    document = name.partition("#")[0]
    if name in ids or document in ids:
        return True
    if "://" in name:  # a link is not made up if a document holds it
        return any(name in each.text for each in evidence if each.text)
    if (rank := re.fullmatch(_RANK, name)) and int(rank["number"]) <= len(evidence):
        like_it = r"(?i)doc[-_ ]?\d+" if rank["label"] else r"\d+"
        if not any(re.fullmatch(like_it, each) for each in ids):
            return True
    return document.casefold() in map(str.casefold, ids)
