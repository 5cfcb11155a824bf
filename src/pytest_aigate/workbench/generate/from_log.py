"""Drafts from across the topics of a traffic log, with checks read off the logged replies."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.spending import Spending
from pytest_aigate.run.loading import Project
from pytest_aigate.util.text import counted
from pytest_aigate.workbench.drafts.writing import DraftWriter, Generated
from pytest_aigate.workbench.feedback.drafts import FINGERPRINT_LENGTH, Draft
from pytest_aigate.workbench.feedback.events import EventReader
from pytest_aigate.workbench.probing.checker import Checker
from pytest_aigate.workbench.probing.proposals import Proposer, sent_text
from pytest_aigate.workbench.traffic.questions import Question, has_a_good_answer, read_questions
from pytest_aigate.workbench.traffic.topics import compared
from pytest_aigate.workbench.traffic.words import question_text, words_in

_COMMENT = """Drafts from production, with checks read off the logged replies, which may be wrong.
Masking cannot recognise all personal data, such as names. Read each with: aigate approve"""
_ANY_ANSWER = Reply(output="Thank you for getting in touch.", evidence=[], tool_calls=[])
_REPLIES_TO_COMPARE = 300


def drafts_from_log(
    project: Project, writer: DraftWriter, files: Sequence[Path], reader: EventReader, count: int
) -> Generated:

    questions = read_questions(files, reader, project.privacy)
    known = {tuple(words_in(question_text(case.input))) for case in writer.golden}
    new = [i for i, each in enumerate(questions) if tuple(words_in(each.text)) not in known]
    total, made, spend = sum(each.lines for each in questions), Generated(_COMMENT), CaseSpend()
    with project.open_run() as run:
        survey = compared([each.text for each in questions], run, spend)
        topics = sorted(survey.topics(), key=lambda t: -sum(questions[i].lines for i in t.members))
        picked = set(survey.spread(count, new))
        taken = {case.id[-FINGERPRINT_LENGTH:] for case in writer.golden}
        drafts: list[Draft] = []
        for topic in topics:
            share = sum(questions[index].lines for index in topic.members) / total
            for question in (questions[index] for index in topic.members if index in picked):
                draft = _draft(question, reader, project)
                if draft and draft.fingerprint not in taken:
                    taken.add(draft.fingerprint)
                    draft.topic = topic.name
                    draft.tags.append(f"topic-{topic.name}")
                    draft.provenance.update(times_seen=question.lines, topic_share=round(share, 4))
                    drafts.append(draft)
        reader.raise_problems()
        made.drafts = [draft.as_case() for draft in drafts]
        if drafts:
            cases = writer.prepare(made.drafts, "", "").cases
            checker, proposer = Checker(project, run, Spending()), _proposer(questions, project)
            for case, draft, written in zip(cases, drafts, made.drafts, strict=True):
                written["expect"] |= run.start(_checks(case, draft, proposer, checker)).result()
    made.spending = spend.spending()
    found = f"{counted(len(questions), 'question')} on {counted(len(topics), 'topic')}"
    made.notes.append(f"Read {counted(reader.read, 'line')}, and folded them into {found}.")
    if covered := len(questions) - len(new):
        made.notes.append(f"Left out {counted(covered, 'question')} that a case already asks.")
    return made


def _draft(question: Question, reader: EventReader, project: Project) -> Draft | None:
    try:
        draft = Draft.of(question.event, "traffic", project.privacy)
    except ValueError as error:
        reader.reject(question.event.place, error)
        return None
    return draft if has_a_good_answer(question.event) else replace(draft, reply=None)


def _proposer(questions: Sequence[Question], project: Project) -> Proposer:
    step = len(questions) // _REPLIES_TO_COMPARE + 1
    unheard = EventReader(skips_invalid=True)  # errors matter only in lines that become drafts
    drafts = (_draft(each, unheard, project) for each in questions[::step])
    return Proposer(Reply.model_validate(each.reply) for each in drafts if each and each.reply)


async def _checks(case: Case, draft: Draft, proposer: Proposer, checker: Checker) -> dict[str, Any]:
    """Checks that the correction passes, or else the logged reply, if nobody complained of it."""
    right = {"output": draft.correction} if draft.correction else draft.reply
    if right is None:
        return {}
    reply, kept = Reply.model_validate(right), dict[str, Any]()
    for checks in proposer.proposals(reply, sent_text(case.input, case.context)):
        if (
            (trying := checker.expecting(case, checks))
            and await checker.passes(trying, [reply])
            and await checker.passes(trying, [_ANY_ANSWER]) is False
        ):
            kept |= checks
    return kept
