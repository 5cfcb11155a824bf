"""`aigate approve`: a draft becomes a case that gates releases, by name or one at a time."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.case_file import cut_text
from pytest_aigate.cases.expect import HARD
from pytest_aigate.cases.golden_set import shown_path
from pytest_aigate.checks.base import REFERENCE
from pytest_aigate.checks.judge.question import transcript
from pytest_aigate.checks.patterns import fits
from pytest_aigate.run.loading import Project
from pytest_aigate.tools.yaml_edit import edited, flow_text, one_line, with_checks, written_cases
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_bytes
from pytest_aigate.util.text import as_text, encodable, listed, suggestion
from pytest_aigate.util.yaml_reader import Map, YamlError, read_yaml
from pytest_aigate.workbench.drafts.excerpts import Excerpts
from pytest_aigate.workbench.drafts.writing import cases_in, save

Files = dict[Path, bytes]

_OF_THE_PROVENANCE = {
    "original": "original",
    "answered": "answered",
    "comment": "comment",
    "document": "document",
    "source_text": "source",
    "written_by": "author",
}


def read_expectations(options: Sequence[str]) -> dict[str, str]:
    expect: dict[str, str] = {}
    for option in options:
        content = encodable("expect:\n" + indent(option, "  ")).encode()  # as in a case file
        try:
            written = read_yaml(content)
        except YamlError as error:
            raise ConfigError(f"--expect {option}: {error}") from None
        if flaw := next(chain(written.duplicates, cut_text(content)), None):
            raise ConfigError(f"--expect {option}: {flaw}")
        checks = written.documents[0]["expect"]
        if not isinstance(checks, Map):
            raise ConfigError(f"--expect {option}: write it as in a case, like 'contains: 30 days'")
        if expect.keys() & checks.keys():
            raise ConfigError(f"--expect {option}: a key is given twice; give it once, with a list")
        expect |= {key: flow_text(checks, key) for key in checks}
    return expect


def _by_hand(path: Path, why: str) -> ConfigError:
    return ConfigError(f"{path.name}: {why}; edit the file yourself, and set status: approved")


def _with_checks(case: Case, content: bytes, checks: Mapping[str, str] | None) -> Files:
    """With these checks in place of the case's own, if any."""
    try:
        return {case.path: content if checks is None else with_checks(content, case.id, checks)}
    except (ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{case.path.name}: {error}; edit the file yourself") from None


@dataclass
class Pending:
    """A draft that a person is looking at."""

    case: Case
    """The draft with the changes made so far."""
    provenance: dict[str, Any]
    checks: dict[str, str]
    """The keys under its own `expect`, each with its value as one line of YAML."""
    is_changed: bool = False

    def facts(self) -> Iterator[tuple[str, str]]:
        """What a person reads to decide on it, by label."""
        case = self.case
        yield "tags", ", ".join(case.tags)
        yield "context", one_line(case.context) if case.context else ""
        yield "files", ", ".join(file.path_in_project for file in case.files)
        for turn in case.turns:
            yield "input", as_text(turn.input)
            yield "expect", one_line(turn.expect.content()) if turn.expect.checks else ""
        if case.user:
            yield "user", one_line(case.user.content())
        elif not case.turns:
            yield "input", transcript(case.input)
        for key, label in _OF_THE_PROVENANCE.items():
            yield label, as_text(self.provenance.get(key, ""))
        for number, (key, value) in enumerate(self.checks.items(), 1):
            yield f"check {number}", f"{key}: {value}"
        for check in case.expect.checks:
            if check.key not in self.checks:
                yield "default", f"{check.key}: {one_line(check.shown)}"
        if not case.checks:
            yield "checks", "none yet"


class Approval:
    """Decides on drafts. Each decision is saved at once, so quitting loses nothing."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.drafts = [case for case in project.golden if case.status == "draft"]
        self.approved: list[Case] = []
        self.rejected: list[Case] = []
        self._hashes = {case.id: case.hash for case in project.golden}
        self._written = cache(lambda path: written_cases(read_bytes(path)))
        self._excerpts = Excerpts(project, self._hashes)

    def approve_named(self, names: Sequence[str], expectations: Sequence[str]) -> None:
        """Approve all of these drafts, or raise ConfigError and approve none."""
        drafts, expect = self._named(names), read_expectations(expectations)
        if not expect and (bare := [draft for draft in drafts if not draft.checks]):
            place = f"{shown_path(bare[0].path, self.project.root)}:{bare[0].line}"
            raise ConfigError(
                f"{place}: no expectation in {listed([draft.id for draft in bare])}; add a check "
                "under expect, or give one here, such as --expect 'contains: 30 days'"
            )
        contents = {path: read_bytes(path) for path in dict.fromkeys(each.path for each in drafts)}
        cases = self._set_status(contents, drafts, "approved", expect)
        self.approved += self._save(contents, cases)

    def _named(self, names: Sequence[str]) -> list[Case]:
        statuses = {case.id: case.status for case in self.project.golden}
        drafts, chosen = {case.id: case for case in self.drafts}, list[str]()
        for name in names:
            if name in statuses and name not in drafts:
                raise ConfigError(f"case '{name}' is {statuses[name]}, not a draft")
            found = [name] if name in drafts else [each for each in drafts if fits(each, name)]
            if not found:
                fix = suggestion(name, drafts) if drafts else "`aigate generate` writes some"
                raise ConfigError(f"there is no draft '{name}'; {fix}")
            chosen += found
        return [drafts[name] for name in dict.fromkeys(chosen)]

    def open(self, case: Case) -> Pending:
        # A case from a URL may have no file.
        written = self._written(case.path).get(case.id, Map()) if case.path.is_file() else Map()
        own = written["expect"] if isinstance(written.get("expect"), Map) else Map()
        checks = {key: flow_text(own, key) for key in own}
        return Pending(case, written.get("provenance") or {}, checks)

    def add_check(self, draft: Pending, typed: str) -> None:
        """Add a check, or replace one of that key. On a ConfigError, nothing is changed."""
        self._change(draft, draft.checks | read_expectations([typed]))

    def drop_check(self, draft: Pending, key: str) -> None:
        """Remove a check, and any modifier that no other check needs."""
        checks = {name: value for name, value in draft.checks.items() if name != key}
        kept = [check for check in draft.case.expect.checks if check.key != key]
        needed = {each.name for check in kept for each in check.evaluator.modifiers}
        for name in draft.case.expect.modifiers.keys() - needed - {REFERENCE.name}:
            checks.pop(name, None)
        if HARD.name in checks and key != HARD.name:
            hard = [check.key for check in kept if check.hard]
            checks[HARD.name] = f"[{', '.join(hard)}]"
            if not hard:
                del checks[HARD.name]
        self._change(draft, checks)

    def _change(self, draft: Pending, checks: dict[str, str]) -> None:
        files = _with_checks(draft.case, self._excerpts.of(draft.case).text, checks)
        [draft.case] = self._verified(files, {draft.case.id}, "draft")
        draft.checks, draft.is_changed = checks, True

    def approve(self, draft: Pending) -> None:
        if not draft.case.checks:
            raise ConfigError("it has no check; add one first")
        self.approved += self._decide(draft, "approved")

    def reject(self, draft: Pending) -> None:
        """It stays in its file as retired, so that it is not generated again."""
        self.rejected += self._decide(draft, "retired")

    def _decide(self, draft: Pending, status: str) -> list[Case]:
        case, excerpt = draft.case, self._excerpts.of(draft.case)
        files = _with_checks(case, excerpt.text, draft.checks if draft.is_changed else None)
        cases = self._set_status(files, [case], status, {})
        return self._save({case.path: excerpt.put_back(files[case.path])}, cases)

    def _save(self, files: Files, cases: list[Case]) -> list[Case]:
        save(files)
        self._hashes |= {case.id: case.hash for case in cases}
        return cases

    def _set_status(
        self, files: Files, drafts: list[Case], status: str, expect: Mapping[str, str]
    ) -> list[Case]:
        """Give the drafts in `files` this status, and add `expect` to them."""
        changes = {
            draft.id: {
                "status": status,
                "version": draft.version if draft.version.isdecimal() else f'"{draft.version}"',
                "reviewed": str(self.project.today),
            }
            for draft in drafts
        }
        for path, content in files.items():
            try:
                files[path] = edited(content, changes, expect)
            except ValueError as error:
                raise _by_hand(path, str(error)) from None
        return self._verified(files, changes, status)

    def _verified(self, files: Files, chosen: Container[str], status: str) -> list[Case]:
        """Read the edited files, and return the chosen cases.

        Raises ConfigError unless those have this status, and every other case is unchanged.
        """
        labels = {path: f"{shown_path(path, self.project.root)} (as it would be)" for path in files}
        after = cases_in(self.project, files, labels)
        for case in after:  # through a YAML anchor, an edit can change other cases
            is_unchanged = case.hash == self._hashes.get(case.id)
            if not (case.status == status if case.id in chosen else is_unchanged):
                raise _by_hand(case.path, f"the edit would go wrong at case '{case.id}'")
        return [case for case in after if case.id in chosen]
