"""Turns a row of a promptfoo sheet into the same test as its YAML would give."""

import re
from typing import Any

from pytest_aigate.util.text import did_you_mean
from pytest_aigate.workbench.importers.found import CannotImport
from pytest_aigate.workbench.importers.promptfoo.values import is_file
from pytest_aigate.workbench.spreadsheets import Row, Table

HEADINGS = ("__expected", "__expected1", "__expected2", "__description", "__providerOutput")
_TYPES = """
    agent-rubric answer-relevance bleu classifier contains contains-all contains-any contains-html
    contains-json contains-sql contains-xml context-faithfulness context-recall context-relevance
    conversation-relevance cost equals factuality finish-reason g-eval gleu guardrails icontains
    icontains-all icontains-any is-html is-json is-refusal is-sql is-valid-function-call
    is-valid-openai-function-call is-valid-openai-tools-call is-xml javascript latency levenshtein
    llm-rubric meteor model-graded-closedqa model-graded-factuality moderation perplexity
    perplexity-score pi python regex rouge-l rouge-n rouge-s ruby search-rubric similar
    similar:cosine similar:dot similar:euclidean skill-used starts-with tool-call-f1
    trace-error-spans trace-span-count trace-span-duration trajectory:goal-success
    trajectory:step-count trajectory:tool-args-match trajectory:tool-sequence trajectory:tool-used
    webhook word-count
""".split()  # noqa: SIM905
_LONGEST_FIRST = "|".join(sorted(_TYPES, key=len, reverse=True))
_TYPED = re.compile(rf"(not-)?({_LONGEST_FIRST})(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_PREFIXES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
# In a cell, unlike in YAML, these have a threshold even when none is written.
_THRESHOLDS = {"similar": 0.8} | dict.fromkeys(
    ("answer-relevance", "context-faithfulness", "context-recall", "levenshtein"), 0.75
)
_FIELD = re.compile(r'[\s,]*+(?:"((?:\\["\\]|""|[^"])*+)"\s*(?=,|\Z)|([^",][^,]*)|\Z)')


def comma_separated(text: str) -> list[str]:
    """Split a list at its commas, except those inside double quotes."""
    fields, position = [], 0
    while position < len(text):
        found = _FIELD.match(text, position)
        if found is None:
            raise CannotImport("a quote in its list is not closed")
        if found[1] is not None:
            fields.append(re.sub(r'\\(["\\])|"(")', r"\1\2", found[1]))
        elif found[2]:
            fields.append(found[2].strip())
        position = found.end()
    return fields


def assertion(cell: str) -> dict[str, Any]:
    prefix, colon, rest = cell.partition(":")
    if colon and prefix in _PREFIXES:
        return {"type": _PREFIXES[prefix], "value": rest.strip()}
    if is_file(cell) and (script := re.search(r"\.(py|[cm]?[jt]s)(:|$)", cell)):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    if not (typed := _TYPED.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    negation, kind, threshold, value = typed.groups()
    return {
        "type": (negation or "") + kind,
        "value": value and value.strip(),
        "threshold": threshold or _THRESHOLDS.get(kind),
    }


def mistyped(cell: str) -> str | None:
    """A warning for a mistyped type. promptfoo silently takes `contain:Paris` for an answer."""
    found = re.match(r"(?:not-)?([A-Za-z-]{5,30}):", cell)
    is_whole_answer = found and assertion(cell) == {"type": "equals", "value": cell}
    if found and is_whole_answer and (hint := did_you_mean(found[1], _TYPES)):
        return f"'{found[1]}' is not a type, so the whole cell is the expected answer; {hint}"
    return None


def as_test(table: Table, row: Row) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    thresholds = {}
    for name, cell in row.cells.items():
        heading = table.headings[name]
        if not name.startswith("__"):
            test["vars"][heading] = cell
        elif not cell.strip():
            continue
        elif name.startswith("__expected"):
            test["assert"].append(assertion(cell.strip()))
        elif name in ("__description", "__threshold"):
            test[name[2:]] = cell
        elif name == "__provideroutput":
            test["providerOutput"] = cell
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name.startswith("__metadata:") and name.endswith("[]"):
            parts = re.split(r"(?<!\\),", cell)
            test["metadata"][heading[11:-2]] = [each.strip().replace("\\,", ",") for each in parts]
        elif name.startswith("__metadata:"):
            test["metadata"][heading[11:]] = cell
        elif setting := re.fullmatch(r"__config:__expected([0-9]{0,4}):threshold", name):
            thresholds[int(setting[1] or 1)] = cell
        elif name not in ("__metric", "__metadata"):
            test["vars"][heading] = cell
    for position, each in enumerate(test["assert"], 1):  # blank cells are not counted
        each["threshold"] = thresholds.get(position, each.get("threshold"))
    return test
