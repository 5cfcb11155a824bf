"""A golden case in two forms: as a user writes it, and as it is run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.checks.base import Check, Expect
from pytest_aigate.config.settings import CaseSource
from pytest_aigate.records.case_info import ALL, EVERY_TAG
from pytest_aigate.records.reply import Reply, user_messages
from pytest_aigate.util.models import AnyCase, Day, PositiveCount, Strict, Text, Texts, as_list
from pytest_aigate.util.text import as_text

MOST_TURNS = 100


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank; write a sentence")
    return text


def _as_sentences(value: object) -> object:
    """Each entry of a mapping becomes a sentence.

    That holds inside a list too, since YAML reads `- order: 1004` as a mapping.
    """
    sentences: list[object] = []
    for entry in value if isinstance(value, list) else [value]:
        if not isinstance(entry, dict):
            sentences.append(entry)
            continue
        for name, fact in entry.items():
            if fact is None or fact == "":
                raise ValueError(f"'{name}' has no value; write one, or remove it")
            sentences.append(f"{name}: {getattr(entry, 'typed', {}).get(name) or as_text(fact)}")
    return sentences


_Sentence = Annotated[Text, AfterValidator(_not_blank)]
_Fact = Text | dict[str, JsonValue]
_Facts = Annotated[
    list[_Sentence], BeforeValidator(_as_sentences, json_schema_input_type=_Fact | list[_Fact])
]


class SimulatedUser(Strict):
    opening: _Sentence
    """The first message. Both releases are sent it as it is written."""
    goal: _Sentence
    """What the user wants, and what it would settle for."""
    knows: _Facts = []
    """Facts that the user gives only when asked: a mapping, or sentences."""
    persona: Text | None = None
    """How the user writes and behaves."""
    max_turns: Annotated[PositiveCount, Field(le=MOST_TURNS)] = 10
    """The most messages that the user sends. A conversation that needs more has failed."""

    def content(self) -> dict[str, JsonValue]:
        """As JSON, for hashes and reports."""
        return self.model_dump(mode="json", exclude_none=True)


Status = Annotated[Literal["approved", "draft", "retired"], AnyCase]
Risk = Annotated[Literal["low", "normal", "high"], AnyCase]
Input = str | dict[str, JsonValue] | list[JsonValue]


def _tag(tag: str) -> str:
    if not (tag := tag.strip()):
        raise ValueError("the tag is empty; remove it")
    if tag in (ALL, EVERY_TAG):
        raise ValueError("that name is taken by the rules over all cases; choose another tag")
    if "," in tag or ";" in tag:
        raise ValueError("write several tags as a list, such as [billing, refunds]")
    return tag


Tags = Annotated[
    list[Annotated[Text, AfterValidator(_tag)]],
    BeforeValidator(as_list, json_schema_input_type=Text | list[Text]),
]


class Dataset(Strict):
    id: Text
    """Selects the dataset in --aigate-dataset and in profiles."""
    version: Text | None = None
    """Shown in reports. With --aigate-dataset=ID@VERSION, any other version is an error."""
    hidden: bool = False
    """Keep the text of these cases out of every report."""


class Defaults(Strict):
    """The keys that a file can give to all its cases."""

    version: Text = "1"
    """Raise it when the case changes."""
    status: Status = "approved"
    """Draft and retired cases are skipped and counted."""
    source: CaseSource = "golden"
    """Where the case came from."""
    task_type: Text | None = None
    """The kind of task, such as rag or agent. It can choose a rubric."""
    risk: Risk = "normal"
    """A high-risk case runs more often, and always blocks the release if it breaks."""
    tags: Tags = Field(default_factory=list)
    """Each tag is a slice, and can be selected with -m."""
    reviewed: Day | None = None
    """When a person last confirmed the expectation."""
    provenance: dict[str, JsonValue] = Field(default_factory=dict)
    """Free notes on the case's origin, such as a ticket."""
    context: dict[str, JsonValue] = Field(default_factory=dict)
    """Sent only to the release, such as a user's identity or state. Judges never see it."""
    files: Texts = Field(default_factory=list)
    """Images, PDFs, audio or text to send with the input: paths from this file's folder."""
    expect: dict[str, Any] = Field(default_factory=dict)
    """The checks."""


class WrittenTurn(Strict):
    input: str | dict[str, JsonValue]
    """What the user says."""
    files: Texts = Field(default_factory=list)
    """The files that come with it: paths from this file's folder."""
    expect: dict[str, Any] = Field(default_factory=dict)
    """The checks on the answer to this turn."""
    new_conversation: bool = False
    """Start again here, with no history and a new conversation_id."""


class WrittenCase(Defaults):
    id: Text
    """Any text, unique in the golden set."""
    description: str | None = None
    """Shown when the case fails."""
    input: Input = ""
    """Text, a mapping, or a list of chat messages."""
    turns: list[WrittenTurn] = Field(default_factory=list)
    """A conversation, in place of `input`."""
    user: SimulatedUser | None = None
    """A user for a model to play, in place of `input`."""
    variant_of: Text | None = None
    """The id of the case that this one asks in another way. The gate weighs them as one case."""


@dataclass(frozen=True, slots=True)
class Turn:
    input: Input
    expect: Expect
    new_conversation: bool = False


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    path: Path
    line: int
    dataset: Dataset | None
    version: str
    status: str
    source: str
    task_type: str | None
    risk: str
    tags: tuple[str, ...]
    reviewed: date | None
    description: str | None
    context: dict[str, JsonValue]
    input: Input
    """For a scripted conversation, all that the user says. For a simulated one, the opening."""
    turns: tuple[Turn, ...]
    expect: Expect
    """In a conversation, the checks on the conversation as a whole."""
    hash: str
    variant_of: str | None = None
    files: tuple[Attachment, ...] = ()
    """The files of all turns, in order."""
    user: SimulatedUser | None = None
    draw: int = 0
    """The index of the pair, so that a simulated user holds another conversation in each."""

    def as_played(self, replies: Sequence[Reply]) -> Case:
        """The case with all that its simulated user has said so far as scripted turns."""
        if self.user is None:
            return self
        said = user_messages(self.user.opening, replies)
        return replace(self, turns=tuple(Turn(message, Expect((), {})) for message in said))

    @property
    def restarts(self) -> list[int]:
        """The turns, after the first, at which a new conversation starts."""
        return [index for index, turn in enumerate(self.turns) if index and turn.new_conversation]

    def conversation_start(self, turn: int) -> int:
        """The first turn of the conversation that this turn belongs to."""
        return max((start for start in self.restarts if start <= turn), default=0)

    def files_until(self, turn: int) -> tuple[Attachment, ...]:
        """The files of this turn, and of the earlier ones in its conversation."""
        start = self.conversation_start(turn)
        return tuple(file for file in self.files if start <= file.turn <= turn)

    @property
    def active(self) -> bool:
        return self.status == "approved"

    @property
    def hidden(self) -> bool:
        return self.dataset is not None and self.dataset.hidden

    @property
    def expects(self) -> tuple[Expect, ...]:
        return (*(turn.expect for turn in self.turns), self.expect)

    @property
    def checks(self) -> Sequence[Check]:
        if not self.turns:
            return self.expect.checks
        return [check for expect in self.expects for check in expect.checks]

    @property
    def counted_checks(self) -> tuple[str, ...]:
        """The keys of the checks that decide whether a trial passes."""
        return tuple({check.key: None for check in self.checks if not check.evaluator.compares})
