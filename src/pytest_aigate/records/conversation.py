"""What a simulated user said, and why its conversation ended."""

from typing import Literal

from pytest_aigate.privacy.filter import Private
from pytest_aigate.records.sides import Side

USER_TURNS = "user_turns"
"""The metric that counts the messages of a simulated user."""

Ending = Literal[
    "goal_met",  # in the simulated user's own opinion, which no check relies on
    "gave_up",
    "max_turns",
    "simulator_fault",
    "release_failed",  # never in a `UserResponse`: the user had nothing to respond to
]

ENDINGS_IN_WORDS: dict[Ending, str] = {
    "goal_met": "the user was done",
    "gave_up": "the user gave up",
    "max_turns": "it reached max_turns",
    "simulator_fault": "the simulator failed",
    "release_failed": "the release gave no answer",
}


class UserResponse(Private):
    """What a simulated user did on reading one reply: it sent a message, or the talk ended."""

    text_fields = frozenset({"message", "reason"})
    label_fields = frozenset({"model"})
    error_fields = frozenset({"reason"})

    message: str = ""
    """What the release was sent next."""
    ending: Ending | None = None
    reason: str = ""
    """Why it ended: in the user's words, or the simulator's fault."""
    model: str = ""
    """The model that played the user."""
    retryable: bool = True
    """After a simulator's fault: whether another try could go better."""


class Message(Private):
    text_fields = frozenset({"content"})

    role: Literal["user", "assistant"]
    content: str


class Conversation(Private):
    """One trial of a case with a simulated user, as that user saw it."""

    text_fields = error_fields = frozenset({"reason"})

    side: Side
    pair: int
    """Counted from 1, as `aigate show --pair` takes it."""
    dropped: bool = False
    """A fault spoiled its pair, so only a hard failure in it counts."""
    ending: Ending
    reason: str = ""
    messages: list[Message]
