"""The `citations` check: the answer rests on what was retrieved."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_aigate.evaluators import patterns
from pytest_aigate.evaluators.base import Evaluator, Sample, not_reported
from pytest_aigate.evaluators.citation_marks import cited, without_marks
from pytest_aigate.evaluators.figures import unsupported_figures
from pytest_aigate.evaluators.json_values import leaves
from pytest_aigate.evaluators.patterns import Pattern
from pytest_aigate.evaluators.result import CheckResult
from pytest_aigate.evaluators.spelling import true_or
from pytest_aigate.models import Strict
from pytest_aigate.text import listed, quoted

if TYPE_CHECKING:
    from pytest_aigate.releases.reply import Evidence, Reply


class ExpectedCitations(Strict):
    required: bool = True
    """An answer with no citation fails."""
    numbers: bool = True
    """The answer's numbers and dates must occur in the evidence, a tool's result or the input."""
    pattern: Pattern | None = None
    """Your own form of citation, with the id as group 1."""


def citations_of(reply: Reply, text: str, pattern: str | None = None) -> list[str]:
    """Those in the text, then those that the structured output lists under `citations`."""
    known = {each.id for each in reply.evidence or () if each.id}
    names = patterns.groups(pattern, text) if pattern else cited(text, known)
    data = reply.structured_output
    entries = data.get("citations") if isinstance(data, dict) else None
    for entry in entries if isinstance(entries, list) else ():
        names += leaves(entry.get("id") if isinstance(entry, dict) else entry)
    return list(dict.fromkeys(names))


class Citations(Evaluator[ExpectedCitations]):
    key = "citations"
    expects = true_or(ExpectedCitations)
    description = "Every citation names retrieved evidence, which holds the numbers and dates."
    component = "citation"

    def evaluate(self, expected: ExpectedCitations, sample: Sample) -> CheckResult:
        evidence, text = sample.evidence, sample.answer_text
        ids = {each.id for each in evidence if each.id}
        names = citations_of(sample.reply, text, expected.pattern)
        problems = []
        if unknown := [name for name in names if not _names_evidence(name, ids, len(evidence))]:
            if evidence and not ids and not any(map(str.isdecimal, unknown)):
                raise not_reported("id for its evidence", 'give each document an "id"')
            problems.append(f"cites {listed(unknown)}, which was not retrieved")
        elif expected.required and not names:
            example = f"[{evidence[0].id or 1}]" if evidence else "[id]"
            problems.append(
                f"cites nothing; expected {expected.pattern or f'a mark like {example}'}"
            )
        if expected.numbers:
            prose = patterns.without(expected.pattern, text) if expected.pattern else text
            lines = (line for line in without_marks(prose, ids).split("\n") if line not in names)
            absent = unsupported_figures("\n".join(lines), _sources(sample, evidence))
            if absent and not problems and any(map(_is_bare_id, evidence)):
                raise not_reported("text for its evidence", "return it, or set numbers: false")
            if absent:
                problems.append(f"the evidence lacks {listed([quoted(each) for each in absent])}")
        return CheckResult.of_all(problems)


def _is_bare_id(evidence: Evidence) -> bool:
    """Evidence given as one string is both its id and its text; only a passage has spaces."""
    text = evidence.text
    return text is None or (text == evidence.id and text.isascii() and " " not in text)


def _sources(sample: Sample, evidence: Sequence[Evidence]) -> list[str]:
    passages = [each.text for each in evidence if each.text and not _is_bare_id(each)]
    results = ["\n".join(leaves(call.result)) for call in sample.reply.tool_calls or ()]
    return [sample.given_text, *passages, *results]


def _names_evidence(name: str, ids: set[str], count: int) -> bool:
    """By id, by id and a place in it, or by rank unless that could be mistaken for an id."""
    if name in ids or name.partition("#")[0] in ids:
        return True
    is_rank = re.fullmatch(r"[1-9]\d{0,5}", name) and int(name) <= count
    return bool(is_rank) and not any(map(str.isdecimal, ids))
