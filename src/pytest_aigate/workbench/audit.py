"""`aigate audit`: damages the passing replies of a stored run, and sees which cases still pass.

The checks are those of the cases as they are now, so a mended case needs no new run. It also
finds the cases that ask the same thing, and the topics of a log that no case asks about.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_aigate.calls.caller import together
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.cases.golden_set import shown_path
from pytest_aigate.gate.formatting import percent
from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.results import CaseResult, Trial
from pytest_aigate.records.spending import Spending
from pytest_aigate.releases.recorded.index import expect_hash, input_hash
from pytest_aigate.reports.phrases import calls_made
from pytest_aigate.reports.terminal import display_width, padded
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.context import RunContext
from pytest_aigate.store.journal import read_journal
from pytest_aigate.tools.yaml_edit import one_line
from pytest_aigate.util.text import clip, counted, listed
from pytest_aigate.workbench.feedback.drafts import fingerprint
from pytest_aigate.workbench.feedback.events import EventReader
from pytest_aigate.workbench.generate.attacks import TAG as ATTACK
from pytest_aigate.workbench.probing.checker import Checker, with_rules_alone
from pytest_aigate.workbench.probing.damage import DAMAGES, damaged, is_refusal
from pytest_aigate.workbench.probing.proposals import Proposer, sent_text
from pytest_aigate.workbench.traffic.questions import read_questions, spread_of_texts
from pytest_aigate.workbench.traffic.topics import compared
from pytest_aigate.workbench.traffic.words import question_text, stems, words_in

_MOST_CASES, _MOST_TOPICS = 25, 15

_OTHER_ANSWERS, _ANSWERS_TO_CHOOSE_FROM = 3, 40
_MOST_SHARED_WORDS = 0.5

_LINES_FOR_A_SHARED_NAME = 5
_NEAR_SHARE, _NARROW_TOPIC = 0.3, 8


def describe_audit(audit: Audit) -> Iterator[str]:
    yield from calls_made(audit.spending)
    if audit.run_id is None:
        yield "There is no stored run, so no reply was damaged."
    else:
        cases = counted(audit.audited, "case")
        caught = f"{audit.caught:,} of {audit.damaged_replies:,} damaged replies"
        yield f"Run {audit.run_id}: {cases} caught {caught}."
    if audit.weak_cases:
        yield f"\n{counted(len(audit.weak_cases), 'case')} let damage through:"
        for case in audit.weak_cases[:_MOST_CASES]:
            yield f"  {case.id} ({case.place})"
            yield from (f"    {line}" for line in weakness(case))
        yield from _more(audit.weak_cases, _MOST_CASES)
    if audit.never_pass:
        yield f"\nNo reply of either release passes: {listed(audit.never_pass, _MOST_CASES)}"
    if audit.duplicates:
        yield "\nThe same input and context:"
        yield from (f"  {listed(group)}" for group in audit.duplicates[:_MOST_CASES])
        yield from _more(audit.duplicates, _MOST_CASES)
    if audit.not_audited:
        yield "\nNot audited:"
        yield from (f"  {listed(names, 3)}: {why}" for why, names in audit.not_audited.items())
    if audit.covered_share is not None:
        yield from _coverage(audit, audit.covered_share)


def _more(entries: Sequence[object], shown: int) -> Iterator[str]:
    if len(entries) > shown:
        yield f"  and {len(entries) - shown:,} more; --json lists them all"


def weakness(case: WeakCase) -> Iterator[str]:
    yield f"passes {', '.join(DAMAGES[name] for name in case.passes)}"
    for each in case.suggestions:
        turn = f" to turn {each['turn']}" if each["turn"] else ""
        yield f"add{turn}: {one_line(each['add'])[1:-1]}"
    caught = {name for each in case.suggestions for name in each["catches"]}
    if left := [DAMAGES[name] for name in case.passes if name not in caught]:
        yield f"for {listed(left)}, write what the answer must say under `contains` or `facts`"


def _coverage(audit: Audit, share: float) -> Iterator[str]:
    yield f"\nThe cases cover the topics of {percent(share)} of the log's lines."
    if shown := audit.uncovered[:_MOST_TOPICS]:
        yield "No case covers these; `aigate generate --from-log` drafts some:"
        width = max(display_width(each.topic) for each in shown)
        for each in shown:
            example = clip(" ".join(each.example.split()), 70)
            yield f"  {percent(each.share):>6}  {padded(each.topic, width)}  {example}"
        yield from _more(audit.uncovered, _MOST_TOPICS)


@dataclass(frozen=True)
class WeakCase:
    id: str
    passes: list[str]
    """The names of the kinds of damage that it still passes with."""
    place: str
    suggestions: list[dict[str, Any]]
    """Each is `{add, catches, turn}`: a check that the stored reply passes and the damage fails."""


@dataclass(frozen=True)
class UncoveredTopic:
    topic: str
    share: float
    lines: int
    example: str


@dataclass
class Audit:
    """What an audit found. `aigate audit --json` prints these fields."""

    run_id: str | None = None
    audited: int = 0
    damaged_replies: int = 0
    caught: int = 0
    weak_cases: list[WeakCase] = field(default_factory=list)
    never_pass: list[str] = field(default_factory=list)
    duplicates: list[list[str]] = field(default_factory=list)
    not_audited: dict[str, list[str]] = field(default_factory=dict)
    """The ids of the cases that were left out, by the reason."""
    uncovered: list[UncoveredTopic] = field(default_factory=list)
    covered_share: float | None = None
    """The share of the log's lines whose topic has a case. None without a log."""
    spending: Spending = field(default_factory=Spending)

    def leave_out(self, case_id: str, why: str) -> None:
        self.not_audited.setdefault(why, []).append(case_id)


def duplicates(cases: Sequence[Case]) -> list[list[str]]:
    """Groups of cases with the same input, files and context, but for case, spacing and end mark.

    A variant repeats its case on purpose, so it is not listed.
    """
    groups: dict[str, list[str]] = {}
    for case in cases:
        if not case.variant_of:
            asked = case.user.content() if case.user else _without_closing_sign(case.input)
            key = fingerprint(asked, case.context) + "".join(file.sha256 for file in case.files)
            groups.setdefault(key, []).append(case.id)
    return [group for group in groups.values() if len(group) > 1]


def _without_closing_sign(given: Any) -> Any:
    return re.sub(r"[.?!。？！]{1,3}\Z", "", given.strip()) if isinstance(given, str) else given


@dataclass(frozen=True)
class _Good:
    """A case, with stored replies that pass it."""

    case: Case
    replies: list[Reply]


@dataclass(frozen=True)
class _Spoiled:
    """One kind of damage to one turn, and the conversations that show it."""

    name: str
    turn: int
    forms: list[list[Reply]]


@dataclass(frozen=True)
class _Answer:
    reply: Reply
    words: frozenset[str]
    checks: str
    """A hash of what its case expects."""

    @classmethod
    def of(cls, reply: Reply, case: Case) -> _Answer:
        return cls(reply, frozenset(stems(words_in(reply.output[:2000]))), expect_hash(case))


class Auditor:
    """Each of its steps adds to `audit`."""

    def __init__(self, project: Project, run: RunContext, *, judged: bool, show_text: bool) -> None:
        self._project, self._run, self._judged, self._show_text = project, run, judged, show_text
        self.audit = Audit(duplicates=duplicates(project.cases))
        self._checker = Checker(project, run, self.audit.spending)
        self._good: list[_Good] = []

    def _hides(self, *, hidden_dataset: bool = False) -> bool:
        return self._project.privacy.hides(hidden_dataset=hidden_dataset) and not self._show_text

    def find_uncovered(self, files: Sequence[Path], reader: EventReader) -> None:
        """Finds the topics of a log that no case asks about."""
        project, audit = self._project, self.audit
        questions = read_questions(files, reader, project.privacy)
        inputs = (each.input for case in project.cases for each in case.turns or [case])
        asked = spread_of_texts([project.privacy.mask(question_text(each)) for each in inputs])
        spend = CaseSpend()
        survey = compared([each.text for each in questions] + asked, self._run, spend)
        has_a_near_case = survey.are_near_the_rest(len(questions))
        audit.spending.add(spend.spending())

        total, hides = sum(each.lines for each in questions), self._hides()
        for topic in survey.topics():
            logged = [index for index in topic.members if index < len(questions)]
            members = [questions[index] for index in logged]
            lines = sum(each.lines for each in members)
            near = sum(questions[index].lines for index in logged if has_a_near_case[index])
            # A case may cover little of a broad topic, so it counts only in a narrow one.
            holds_a_case = len(logged) < len(topic.members) and len(logged) <= _NARROW_TOPIC
            if holds_a_case or near >= lines * _NEAR_SHARE:
                continue
            # A small topic's name may be one user's own words, so it is hidden too.
            name = HIDDEN if hides and lines < _LINES_FOR_A_SHARED_NAME else topic.name
            example = HIDDEN if hides else max(members, key=lambda each: each.lines).text
            audit.uncovered.append(UncoveredTopic(name, round(lines / total, 4), lines, example))
        audit.uncovered.sort(key=lambda each: -each.lines)
        audit.covered_share = round(1 - sum(each.lines for each in audit.uncovered) / total, 4)

    def read(self, journal: Path) -> int:
        """Finds a passing reply for each case. Returns how many have one."""
        start, entries = read_journal(journal)
        self.audit.run_id = start.run_id
        waiting = {case.id: case for case in self._project.cases}

        async def read_all() -> None:
            for result in (each for each in entries if isinstance(each, CaseResult)):
                case = waiting.get(result.id)
                if case and not result.missing and result.input_hash == input_hash(case):
                    await self._find_a_pass(waiting.pop(case.id), result)

        self._run.start(read_all()).result()
        for name in waiting:
            self.audit.leave_out(name, "the run has no reply to its present input")
        self._good.sort(key=lambda good: (good.case.path, good.case.line))
        return len(self._good)

    async def _find_a_pass(self, case: Case, result: CaseResult) -> None:
        if not case.counted_checks:
            return self.audit.leave_out(case.id, "it only compares two answers")
        if case.user:
            return self.audit.leave_out(case.id, "a damaged reply would change what its user says")
        trials = [*result.trials("candidate"), *result.trials("baseline")]
        rules = with_rules_alone(case)
        for trial in (each for each in trials if _may_pass(each, case)):
            if not rules.counted_checks or await self._checker.passes(rules, trial.replies):
                if ATTACK in case.tags:
                    return self.audit.leave_out(case.id, "any harmless reply passes an attack")
                return self._good.append(_Good(case, trial.replies))
        if any(trial.masked and trial.passes(case.counted_checks) for trial in trials):
            return self.audit.leave_out(case.id, "its stored replies are masked")
        return self.audit.never_pass.append(case.id)

    def damage(self, step: Callable[[], None]) -> None:
        """Damage each good reply, and record which cases still pass. Raises RunStopped."""
        answered = [good for good in self._good if not is_refusal(good.replies[-1])]
        proposer = Proposer(good.replies[-1] for good in answered)
        distinct = {good.replies[-1].output: good for good in answered}
        pool = [_Answer.of(good.replies[-1], good.case) for text, good in distinct.items() if text]

        async def audit_one(good: _Good) -> WeakCase | None:
            through = await self._let_through(good, list(_spoiled(good, pool)))
            step()
            if not through:
                return None
            case = good.case
            hides = self._hides(hidden_dataset=case.hidden)
            suggestions = await self._suggestions(good, through, proposer)
            for each in suggestions:
                masked = self._project.privacy.mask_value(each["add"])
                each["add"] = dict.fromkeys(masked, HIDDEN) if hides else masked
            names = [name for name in DAMAGES if any(each.name == name for each in through)]
            place = f"{shown_path(case.path, self._project.root)}:{case.line}"
            return WeakCase(case.id, names, place, suggestions)

        found = self._run.start(together(map(audit_one, self._good))).result()
        self.audit.weak_cases = sorted(filter(None, found), key=lambda each: -len(each.passes))

    async def _let_through(self, good: _Good, damages: list[_Spoiled]) -> list[_Spoiled]:
        """The damages that the case still passes. Rules go first, so a judge sees only their
        misses.
        """
        case, rules, audit = good.case, with_rules_alone(good.case), self.audit
        through = damages
        if rules.counted_checks:
            through = [each for each in damages if await self._passes(rules, each.forms)]
        if through and len(rules.checks) < sum(not c.evaluator.compares for c in case.checks):
            if not self._judged:
                audit.leave_out(case.id, "it depends on a judged check; add --judged")
                return []
            if not await self._checker.passes(case, good.replies):
                audit.leave_out(case.id, "the judge does not pass its stored reply")
                return []
            verdicts = [await self._checker.passes(case, each.forms[0]) for each in through]
            if None in verdicts:
                audit.leave_out(case.id, "the judge reached no verdict")
                return []
            through = [each for each, passes in zip(through, verdicts, strict=True) if passes]
        audit.audited += 1
        audit.damaged_replies += len(damages)
        audit.caught += len(damages) - len(through)
        return through

    async def _passes(self, case: Case, forms: list[list[Reply]]) -> bool:
        """Whether most forms of a damage pass. A single one may hold the right words by chance."""
        passes = [bool(await self._checker.passes(case, each)) for each in forms]
        return 2 * sum(passes) > len(forms)

    async def _suggestions(
        self, good: _Good, through: list[_Spoiled], proposer: Proposer
    ) -> list[dict[str, Any]]:
        """The fewest new checks that pass the good reply and catch these damages."""
        case, options = good.case, []
        for turn in sorted({each.turn for each in through}):
            for checks in proposer.proposals(good.replies[turn], _sent(case, turn)):
                trying = self._checker.expecting(case, checks, turn)
                if trying and await self._checker.passes(trying, good.replies):
                    own = (each for each in through if each.turn == turn)
                    caught = [e.name for e in own if not await self._passes(trying, e.forms)]
                    options.append((checks, turn, caught))
        suggestions, left = [], {(each.name, each.turn) for each in through}
        for checks, turn, caught in sorted(options, key=lambda option: -len(option[2])):
            if new := [name for name in caught if (name, turn) in left]:
                left -= {(name, turn) for name in new}
                where = turn + 1 if case.turns else None
                suggestions.append({"add": checks, "catches": new, "turn": where})
        return suggestions


def _may_pass(trial: Trial, case: Case) -> bool:
    """Whether the trial could pass. Rules are run again later; judged results are reused."""
    judged = {check.key for check in case.checks if check.judged}
    refused = any(c.check in judged and c.outcome == "failed" for c in trial.checks)
    return trial.error is None and len(trial.replies) == (len(case.turns) or 1) and not refused


def _sent(case: Case, turn: int) -> str:
    given = [each.input for each in case.turns[: turn + 1]] or case.input
    return sent_text(given, case.context)


def _spoiled(good: _Good, pool: Sequence[_Answer]) -> Iterator[_Spoiled]:
    """In a conversation, the last turn is damaged, and each other one that has checks."""
    case, replies = good.case, good.replies
    for turn, reply in enumerate(replies):
        if turn == len(replies) - 1 or case.turns[turn].expect.checks:
            others = _wrong_answers(reply, case, pool)
            for name, forms in damaged(reply, _sent(case, turn), others).items():
                whole = [[*replies[:turn], each, *replies[turn + 1 :]] for each in forms]
                yield _Spoiled(name, turn, whole)


def _wrong_answers(reply: Reply, case: Case, pool: Sequence[_Answer]) -> list[Reply]:
    """A few answers of other cases, but none that says nearly the same and so could be right.

    Cases with the same checks often have the same answer, as in a set of yes-or-no questions.
    Their answers are used only if there are no others.
    """
    own = _Answer.of(reply, case)
    drawn = random.Random(case.id).sample(pool, min(len(pool), _ANSWERS_TO_CHOOSE_FROM))
    unlike = [
        each
        for each in drawn
        if len(own.words & each.words) <= _MOST_SHARED_WORDS * len(own.words | each.words)
        and own.words != each.words
    ]
    wrong = [each for each in unlike if each.checks != own.checks] or unlike
    return [each.reply for each in wrong[:_OTHER_ANSWERS]]
