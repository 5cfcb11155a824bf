"""Decisions and acceptances, in a file beside gate.toml that is meant to be committed."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from pytest_aigate.records.acceptance import Acceptance
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.journal_entries import Decision, Ruling
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_text, write_whole
from pytest_aigate.util.models import NonNegative, Strict, Text
from pytest_aigate.util.validation import dotted, flaws

FORMAT = 3
"""Format 2 adds `acceptances`, and 3 what each covers. A file with none is written in format 1."""


class _WrittenDecision(Strict):
    case: Text
    check: Text
    outcome: Ruling
    by: Text
    reason: Text
    at: AwareDatetime
    run_id: Text
    subject: Text


class _WrittenAcceptance(Strict):
    case: str = ""
    rule: str = ""
    covers: list[str] | None = None
    excess: NonNegative = 0.0
    by: Text
    reason: Text
    at: AwareDatetime
    run_id: Text
    hash: str = ""


class _File(Strict):
    format: Literal[1, 2, 3]
    decisions: list[_WrittenDecision]
    acceptances: list[_WrittenAcceptance] = []


def decisions_path(config: Path) -> Path:
    return config.with_suffix(".decisions.json")


def read_decisions(config: Path) -> list[Decision]:
    """`config` is the path of gate.toml."""
    return _read(config)[0]


def is_any_reversed(decisions: Sequence[Decision], now: Sequence[Decision]) -> bool:
    outcomes = {each.subject: each.outcome for each in now}
    return any(outcomes.get(each.subject, each.outcome) != each.outcome for each in decisions)


def acceptances_in_force(config: Path, cases: Iterable[CaseInfo]) -> list[Acceptance]:
    """Those that have not expired, and are about a rule or about one of these very `cases`."""
    now, forms = datetime.now(UTC), {(case.id, case.hash) for case in cases}
    covering = (each for each in _read(config)[1] if each.rule or (each.case, each.hash) in forms)
    return [each for each in covering if each.is_in_force(now)]


def acceptance_keys(text: str) -> list[str]:
    """Of the acceptances in an earlier revision's file. One that is broken holds none in force."""
    with suppress(ValidationError):
        return [Acceptance(**vars(row)).key for row in _File.model_validate_json(text).acceptances]
    return []


def _read(config: Path) -> tuple[list[Decision], list[Acceptance]]:
    path = decisions_path(config)
    if not path.exists():
        return [], []
    try:
        data = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid JSON ({error}); repair or restore it") from None
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise ConfigError(f"{path}: format {data['format']} is not known; upgrade pytest-aigate")
    try:
        file = _File.model_validate(data)
    except ValidationError as error:
        places = ((dotted(each.path) or "the file", each.message) for each in flaws(error, data))
        raise ConfigError(*(f"{path}: {place}: {message}" for place, message in places)) from None
    decisions = [Decision(**vars(each)) for each in file.decisions]
    return decisions, [Acceptance(**vars(each)) for each in file.acceptances]


def add_decisions(config: Path, decisions: Sequence[Decision]) -> None:
    """Store the decisions. Each replaces an earlier one about the same subject."""
    earlier, acceptances = _read(config)
    latest = {each.subject: each for each in (*earlier, *decisions)}
    _write(config, list(latest.values()), acceptances)


def add_acceptances(config: Path, acceptances: Sequence[Acceptance]) -> None:
    """Store the acceptances, and drop those that have expired.

    One of a case replaces an earlier one of it, and goes on covering what that did.
    """
    decisions, earlier = _read(config)
    now = datetime.now(UTC)
    latest: dict[object, Acceptance] = {}
    for each in (*earlier, *acceptances):
        about = (each.rule, *(each.covers or ())) if each.rule else (each.case, each.hash)
        if each.covers is not None and (before := latest.get(about)):
            each.covers = list(dict.fromkeys([*(before.covers or ()), *each.covers]))
        if each.is_in_force(now):
            latest[about] = each
    _write(config, decisions, list(latest.values()))


def _write(config: Path, decisions: list[Decision], acceptances: list[Acceptance]) -> None:
    """The rows are sorted by case, so that git can merge the changes of two branches."""
    decisions.sort(key=lambda each: (each.case, each.subject))
    acceptances.sort(key=lambda each: (each.case, each.rule, each.hash, each.covers or []))
    data: dict[str, Any] = {"format": 1, "decisions": _rows(decisions, _WrittenDecision)}
    if acceptances:
        data |= {"format": FORMAT, "acceptances": _rows(acceptances, _WrittenAcceptance)}
    write_whole(decisions_path(config), json.dumps(data, indent=2, ensure_ascii=False) + "\n")


def _rows(records: Sequence[BaseModel], written: type[Strict]) -> list[dict[str, Any]]:
    rows = (each.model_dump(mode="json", exclude_defaults=True) for each in records)
    return [{key: row[key] for key in written.model_fields if key in row} for row in rows]
