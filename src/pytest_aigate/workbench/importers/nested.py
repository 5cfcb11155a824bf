"""Rows whose fields hold mappings: LangSmith's examples, Langfuse's items and dotted paths."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pytest_aigate.records.stored_json import decoded
from pytest_aigate.workbench.reading.cells import structure
from pytest_aigate.workbench.reading.names import keys_named, plain_name
from pytest_aigate.workbench.spreadsheets import column_name

LANGSMITH, LANGFUSE = "langsmith", "langfuse"
_LANGFUSE_KEYS = {"datasetid", "datasetname", "sourcetraceid"}
_STATUSES = {"ACTIVE": "approved", "ARCHIVED": "retired"}
_ABSENT: Any = object()


def platform_of(columns: Collection[str], usual_names: Collection[str]) -> str | None:
    joined = set(map(plain_name, columns))
    if "inputs" in joined and not joined.isdisjoint({"outputs", "referenceoutputs"}):
        return LANGSMITH
    if not joined.isdisjoint(_LANGFUSE_KEYS):
        return LANGFUSE
    # LangSmith's CSV has a column for each key of the inputs and of the outputs.
    has_both = all(any(c.startswith(start) for c in columns) for start in ("input_", "output_"))
    return LANGSMITH if has_both and joined.isdisjoint(usual_names) else None


def with_paths_taken_out(row: Mapping[str, Any], paths: Collection[str]) -> dict[str, Any]:
    """Each dotted path becomes a column, and its value leaves the mapping that held it."""
    values = dict(row)
    for path in paths:
        column, *steps = path.split(".")
        if path not in values and steps and column in values:
            rest, found = _taken(structure(values[column]), steps)
            if found is not _ABSENT:
                values |= {column: rest, path: found}
    return values


def _taken(holder: Any, steps: list[str]) -> tuple[Any, Any]:
    """Take out the value at these steps. Returns what is left, and the value."""
    step, *later = steps
    if isinstance(holder, list) and step.isdecimal() and int(step) < len(holder):
        key: Any = int(step)
    elif isinstance(holder, dict):
        key = next((each for each in holder if column_name(each) == step), None)
    else:
        key = None
    if key is None:
        return holder, _ABSENT
    rest = holder.copy()
    if later:
        rest[key], found = _taken(holder[key], later)
    elif isinstance(holder, list):  # the items after it keep their places
        rest[key], found = None, holder[key]
    else:
        found = rest.pop(key)
    return rest, found


def as_flat_row(row: Mapping[str, Any], source: str, asked: Collection[str]) -> dict[str, Any]:
    """A platform's row, under the usual names. The columns in `asked` stay as they are."""
    values = dict(row)
    if source == LANGSMITH:
        for start in ("input_", "output_"):
            columns = [each for each in values if each.startswith(start) and each not in asked]
            if parts := {each.removeprefix(start): values.pop(each) for each in columns}:
                values.setdefault(f"{start[:-1]}s", parts)
        # In a dataset the outputs are the reference. In an experiment's results they are not.
        is_result = "reference_outputs" in values
        names = {"inputs": "input", "reference_outputs": "expected_output"}
        names["outputs"] = "actual_output" if is_result else "expected_output"
        values = {key if key in asked else names.get(key, key): v for key, v in values.items()}
    if isinstance(status := values.get("status"), str):
        values["status"] = _STATUSES.get(status, status)
    for column in values.keys() & {"input", "expected_output", "expectedoutput", "actual_output"}:
        values[column] = structure(decoded(values[column]))
        match values[column]:
            case {"messages": list(messages), **others} if column == "input" and not others:
                values[column] = messages
    return values


def answer_within(value: Any, names: Sequence[str]) -> Any:
    """The answer inside a mapping such as {"answer": "30 days"}, or the mapping if that is
    unclear.
    """
    match value:
        case {"content": str(text), "role": _} | {"content": str(text), "type": "ai"}:
            return text
        case {"messages": [*_, last], **others} if not others:
            return answer_within(last, names)
        case dict():
            named = keys_named(value, names) or list(value)
            return answer_within(value[named[0]], names) if len(named) == 1 else value
    return value
