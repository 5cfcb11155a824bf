"""Reads the simulated conversations out of a case's trials."""

from collections.abc import Iterator
from itertools import zip_longest

from pytest_aigate.records.conversation import (
    ENDINGS_IN_WORDS,
    Conversation,
    Ending,
    Message,
)
from pytest_aigate.records.reply import ending_of, user_messages
from pytest_aigate.records.results import CaseResult, Trial
from pytest_aigate.records.sides import SIDES
from pytest_aigate.util.text import as_text, clip

_LONGEST_TEXT = 4000
"""A report is held in memory, so it shortens what the journal has whole."""


def is_simulated(result: CaseResult) -> bool:
    return result.user is not None


def messages_of(result: CaseResult, trial: Trial) -> Iterator[Message]:
    said = user_messages(as_text(result.input), trial.replies)
    for message, reply in zip_longest(said, trial.replies):
        if message:
            yield Message(role="user", content=clip(message, _LONGEST_TEXT))
        if reply is not None:
            yield Message(role="assistant", content=clip(reply.output, _LONGEST_TEXT))


def why_it_ended(trial: Trial) -> tuple[Ending, str]:
    """The ending, with the user's own reason, the simulator's fault, or the release's error."""
    response = ending_of(trial.replies)
    if trial.error is not None or response is None or response.ending is None:
        return "release_failed", trial.error or ""
    return response.ending, response.reason


def ending_in_words(trial: Trial) -> str:
    ending, reason = why_it_ended(trial)
    return ENDINGS_IN_WORDS[ending] + (f": {reason}" if reason else "")


def conversations_in(result: CaseResult) -> Iterator[Conversation]:
    for number, pair in enumerate(result.pairs if is_simulated(result) else (), 1):
        for side in SIDES:
            if trial := pair.trial(side):
                ending, reason = why_it_ended(trial)
                yield Conversation(
                    side=side,
                    pair=number,
                    dropped=pair.stage == "dropped",
                    ending=ending,
                    reason=clip(reason, _LONGEST_TEXT),
                    messages=list(messages_of(result, trial)),
                )
