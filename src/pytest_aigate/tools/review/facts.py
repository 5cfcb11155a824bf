"""What a person reads in order to decide on an item, in the terminal or on the service's page."""

from collections.abc import Iterable, Iterator

from pytest_aigate.checks.judge.question import transcript
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.files import paths_of
from pytest_aigate.records.reply import user_messages
from pytest_aigate.records.results import CaseResult, Trial
from pytest_aigate.records.sides import SIDES
from pytest_aigate.tools.review.session import SampledAnswer, UndecidedAnswer
from pytest_aigate.util.text import as_text

Answer = UndecidedAnswer | SampledAnswer


def is_hidden(item: Answer, privacy: Privacy) -> bool:
    return privacy.hides(hidden_dataset=item.info.hidden)


def texts(item: Answer, privacy: Privacy, *, both_answers: bool = False) -> dict[str, str]:
    """Users' text by label, with secrets masked. The caller asks `is_hidden` first.

    `both_answers` adds the answer of the release that is not in question, to compare with.
    """
    if isinstance(item, UndecidedAnswer):
        question, found = item.question, dict(_undecided_texts(item))
        side, turn, judge = question.side, question.check.turn, question.check.message
        pair = question.pair
    else:
        side, turn, judge, found = "candidate", None, "", dict(_sampled_texts(item))
        pair = next(pair for pair in item.result.pairs if pair.candidate is item.trial)
    for each in SIDES:
        if (both_answers or side in (each, None)) and (trial := pair.trial(each)):
            found[each] = _answer(item.result, trial, turn)
    labelled = found | {"judge": judge}
    return {label: privacy.mask(text) for label, text in labelled.items() if text}


def _undecided_texts(item: UndecidedAnswer) -> Iterator[tuple[str, str]]:
    question, expected = item.question, item.result.expected
    turn, turns = question.check.turn, expected.get("turns")
    if turn is not None and isinstance(turns, list) and isinstance(of_turn := turns[turn], dict):
        expected = of_turn
    yield "input", _input(item.result, turn)
    yield "files", paths_of(item.result.files)
    asked_for = expected.get(question.check.check, "")
    only_turns_it_on = asked_for is True or asked_for == {}
    yield "expected", "" if only_turns_it_on else as_text(asked_for)
    yield "reference", as_text(expected.get("reference", ""))
    if question.side:
        yield "evidence", _evidence(question.runs[0])


def _sampled_texts(item: SampledAnswer) -> Iterator[tuple[str, str]]:
    """A sampled answer's texts, without the checks' results, which would bias the reader."""
    calls = (call for reply in item.trial.replies for call in reply.tool_calls or ())
    yield "input", _input(item.result, None)
    yield "files", paths_of(item.result.files)
    yield "reference", as_text(item.result.expected.get("reference", ""))
    yield "evidence", _evidence(item.trial)
    yield "tools", "\n".join(f"{call.name}({as_text(call.arguments or '')})" for call in calls)


def _input(result: CaseResult, turn: int | None) -> str:
    if result.user:
        return f"A simulated user with the goal: {as_text(result.user.get('goal', ''))}"
    if isinstance(result.input, list) and "turns" in result.expected:
        return _turns(map(as_text, result.input), turn)
    return transcript(result.input)


def _evidence(trial: Trial) -> str:
    evidence = (each for reply in trial.replies for each in reply.evidence or ())
    return "\n".join(f"[{each.id}] {each.text or ''}" for each in evidence)


def _answer(result: CaseResult, trial: Trial, turn: int | None) -> str:
    said = [each.output or as_text(each.structured_output or "") for each in trial.replies]
    if result.user and said:  # a simulated user says different things to each release
        asked = user_messages(as_text(result.input), trial.replies)
        exchanges = zip(asked, said, strict=False)
        return "\n".join(f"User: {message}\nAssistant: {answer}" for message, answer in exchanges)
    return _turns(said, turn) or ('""' if trial.error is None else f"No reply: {trial.error}")


def _turns(said: Iterable[str], last_turn: int | None) -> str:
    """One side of a conversation, up to the turn in question."""
    shown = list(said)[: None if last_turn is None else last_turn + 1]
    if len(shown) == 1:
        return shown[0]
    return "\n".join(f"Turn {number}: {text}" for number, text in enumerate(shown, 1))
