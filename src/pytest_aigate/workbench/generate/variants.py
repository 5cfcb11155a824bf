"""Other ways to ask what a case asks. Each keeps its case's checks, and belongs to its family."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_aigate.cases.case import Case
from pytest_aigate.checks.base import Expect
from pytest_aigate.checks.judge.question import Question
from pytest_aigate.checks.judge.settings import JUDGE
from pytest_aigate.run.loading import Project
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted, digest, listed, quoted
from pytest_aigate.workbench.drafts.writing import Generated
from pytest_aigate.workbench.generate import writing_model
from pytest_aigate.workbench.generate.inputs import with_words, words_of
from pytest_aigate.workbench.generate.writing_model import Watcher, WritingModel
from pytest_aigate.workbench.importers.found import slug
from pytest_aigate.workbench.probing.checker import ChecksReader
from pytest_aigate.workbench.traffic.words import words_in

_COMMENT = """Drafts that ask what other cases ask, in other ways.
Read each with: aigate approve"""
TYPOS, LETTER_CASE, PARAPHRASE = KINDS = ("typos", "letter-case", "paraphrase")
_TRIES, _WORDS_FOR_A_TYPO = 2, 8
# What must reach the application as it is: quoted text, code, addresses, ids and placeholders.
_FIXED = re.compile(r'"[^"\n]*"|`[^`]*`|<[\w-]+>|(?<!\S)\S*?[\d@_/\\]\S*')
_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"(?<![\w'’-])[^\W\d_]{4,}(?![\w'’-])")
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_READ_THE_WORDING = {"exact", "one_of", "contains", "contains_any", "regex", "overlap", "citations"}


@dataclass(frozen=True)
class _Wanted:
    case: Case
    kind: str
    language: str = ""

    @property
    def id(self) -> str:
        return f"{self.case.id}-{self.kind}"

    @property
    def needs_a_model(self) -> bool:
        return self.kind not in (TYPOS, LETTER_CASE)

    @property
    def inputs(self) -> list[Any]:
        return [turn.input for turn in self.case.turns] or [self.case.input]

    @property
    def said(self) -> list[str]:
        return [words_of(each) or "" for each in self.inputs]


def draft_variants(
    project: Project,
    kinds: Sequence[str],
    languages: Sequence[str],
    count: int | None,
    watcher: Watcher,
) -> Generated:
    made, discarded = Generated(_COMMENT), Counter[str]()
    if not kinds and not languages:
        kinds = KINDS if project.settings[JUDGE] else (TYPOS, LETTER_CASE)
    ways = dict.fromkeys(kinds, "") | {f"language-{slug(each)}": each for each in languages}
    wanted = _wanted(project, ways, made)[:count]
    rewritten = {
        each.id: [_by_rule(each, text) for text in each.said]
        for each in wanted
        if not each.needs_a_model
    }
    provenance: dict[str, str] = {}
    if asked := [each for each in wanted if each.needs_a_model]:
        model = WritingModel(project, made, "--variants with a paraphrase or a language")
        provenance = model.provenance
        questions = [_question(each, text, project) for each in asked for text in each.said]
        watcher.agree_to(model.estimate(questions[:50], len(questions), len(questions) * _TRIES))

        async def reworded(one: _Wanted, text: str) -> str | None:
            for draw in range(_TRIES):
                if reply := await model.ask(_question(one, text, project), one.case.id, draw):
                    if not (flaw := _flaw(text, reply["message"])):
                        return str(reply["message"])
                    discarded[flaw] += 1
            return None

        async def write(one: _Wanted) -> None:
            if all(texts := [await reworded(one, text) for text in one.said]):
                rewritten[one.id] = list(filter(None, texts))

        model.work((partial(write, each) for each in asked), watcher)
    for each in wanted:
        if rewritten.get(each.id, each.said) != each.said:
            origin = provenance if each.needs_a_model else {}
            made.drafts.append(_draft(each, rewritten[each.id], origin))
    made.notes += [f"Discarded {counted(n, 'rewording')}: {why}." for why, n in discarded.items()]
    return made


def _wanted(project: Project, ways: dict[str, str], made: Generated) -> list[_Wanted]:
    """The variants to make, ordered so that the first few already span the cases and the kinds."""
    originals = [case for case in project.cases if not case.variant_of]
    if not originals:
        raise ConfigError("--variants: there is no approved case to vary; add some first")
    if hidden := sum(case.hidden for case in originals):
        made.notes.append(f"Left out {counted(hidden, 'hidden case')}: variants would show them.")
    cases = [c for c in originals if not c.hidden and all(_Wanted(c, "").said)]
    if unclear := len(originals) - hidden - len(cases):
        why = "it is unclear which part of the input the user says"
        made.notes.append(f"Left out {counted(unclear, 'case')} in which {why}.")
    reader = ChecksReader(project)
    if stuck := {case.id for case in cases if not all(_can_copy(e, reader) for e in case.expects)}:
        made.notes.append(
            f"Left out {listed(sorted(stuck))}: the checks work only in their own file."
        )
    cases = [case for case in cases if case.id not in stuck]
    cases.sort(key=lambda case: digest(case.id))
    taken, kinds = {case.id for case in project.golden}, list(ways)
    every = (
        _Wanted(case, kind := kinds[(position + turn) % len(kinds)], ways[kind])
        for turn in range(len(kinds))
        for position, case in enumerate(cases)
    )
    return [each for each in every if each.id not in taken]


def _checks(expect: Expect) -> dict[str, Any]:
    """A check with no setting of its own is spelled `true`, as a person would."""
    content = expect.content().items()
    return {key: True if value == {} and "json" not in key else value for key, value in content}


def _can_copy(expect: Expect, reader: ChecksReader) -> bool:
    copy = reader.read(_checks(expect)) if expect.checks else expect
    return copy is not None and copy.content() == expect.content()


def _by_rule(wanted: _Wanted, text: str) -> str:
    chance = random.Random(digest([wanted.id, text]))
    blanked = _FIXED.sub(lambda found: "\0" * len(found[0]), text)
    if wanted.kind == LETTER_CASE:
        change = str.upper if text.islower() or chance.random() < 0.5 else str.lower
        pairs = zip(text, blanked, strict=True)
        return "".join(sign if seen == "\0" else change(sign) for sign, seen in pairs)
    # A name, or a word that a check looks for, could change the right answer.
    checked = quoted([each.content() for each in wanted.case.expects]).casefold()
    words = [
        found
        for found in _WORD.finditer(blanked)
        if (found[0].islower() or (found.start() == 0 and found[0].istitle()))
        and found[0].casefold() not in checked
    ]
    slips = min(len(words), 1 + len(words_in(text)) // _WORDS_FOR_A_TYPO, 3)
    for word in sorted(chance.sample(words, slips), key=lambda found: -found.start()):
        text = text[: word.start()] + _mistyped(word[0], chance) + text[word.end() :]
    return text


def _mistyped(word: str, chance: random.Random) -> str:
    """Two letters swapped, or one left out, doubled, or replaced by the key beside it."""
    place = chance.randrange(1, len(word) - 1)
    start, letter, rest = word[:place], word[place], word[place + 1 :]
    slips = [start + rest[0] + letter + rest[1:], start + rest, start + letter * 2 + rest]
    slips += [start + row[abs(row.index(letter) - 1)] + rest for row in _KEY_ROWS if letter in row]
    return chance.choice([each for each in slips if each != word])


def _question(wanted: _Wanted, text: str, project: Project) -> Question:
    task = writing_model.PARAPHRASE
    if wanted.language:
        # A check on wording holds only if the answer stays in the language that it was written for.
        reads_wording = any(check.key in _READ_THE_WORDING for check in wanted.case.checks)
        task = writing_model.TRANSLATION + writing_model.KEEP_THE_LANGUAGE * reads_wording
        task = task.replace("{language}", wanted.language)
    return Question("message", task, {"message": project.privacy.mask(text)}, {"message": str})


def _flaw(original: str, reworded: str) -> str | None:
    if not reworded or words_in(reworded) == words_in(original):
        return "it says the same in the same words"
    if sorted(_NUMBER.findall(reworded)) != sorted(_NUMBER.findall(original)):
        return "it changes a number"
    if len(reworded) > 3 * len(original) + 100:
        return "it is far longer than the original"
    return None


def _files_of(case: Case, turn: int) -> dict[str, Any]:
    paths = [file.path for file in case.files if file.turn == turn]
    return {"files": paths} if paths else {}


def _draft(wanted: _Wanted, said: list[str], provenance: dict[str, str]) -> dict[str, Any]:
    case = wanted.case
    inputs = list(map(with_words, wanted.inputs, said))
    turns = [
        {"input": given}
        | ({"new_conversation": True} if turn.new_conversation else {})
        | _files_of(case, number)
        | ({"expect": _checks(turn.expect)} if turn.expect.checks else {})
        for number, (given, turn) in enumerate(zip(inputs, case.turns, strict=False))
    ]
    asked: dict[str, Any] = {"turns": turns} if turns else {"input": inputs[0]}
    if case.user:  # only the opening is written down, so only that is varied
        asked = {"user": case.user.model_dump(exclude_defaults=True) | {"opening": inputs[0]}}
    draft = {
        "id": wanted.id,
        "variant_of": case.id,
        "source": "synthetic",
        "task_type": case.task_type,
        "risk": None if case.risk == "normal" else case.risk,
        "tags": [*case.tags, "variant", wanted.kind],
        "provenance": provenance | {"original": "\n".join(wanted.said)},
        "context": case.context,
        **asked,
        **({} if turns else _files_of(case, 0)),
        "expect": _checks(case.expect),
    }
    return {key: value for key, value in draft.items() if value}
