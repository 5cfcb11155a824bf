"""The interface of a release kind."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from pytest_aigate.calls.files.attachment import Attachment, FileRefused, unchanged
from pytest_aigate.calls.http_errors import provider_error
from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.sdk_errors import provider_trouble
from pytest_aigate.calls.settings import CallSettings
from pytest_aigate.cases.case import Case
from pytest_aigate.config.settings import Settings
from pytest_aigate.guest.model_calls import Observation
from pytest_aigate.guest.threads import crash, in_thread
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.releases.history import HistoryFormat
from pytest_aigate.replies.reading import ReplyHooks, read_reply
from pytest_aigate.util.errors import CallError
from pytest_aigate.util.models import AnyCase, NonNegative

if TYPE_CHECKING:
    from pytest_aigate.releases.git.changed_lines import ChangedLines
    from pytest_aigate.replies.traces.sources import TakeSpans


@dataclass(frozen=True)
class Call:
    """All that a release is told. It never sees `expect`."""

    side: Side
    case_id: str
    call_id: str
    """New for every attempt."""
    input: JsonValue
    context: dict[str, JsonValue]
    conversation_id: str
    """The same for all turns of one trial, until one of them has `new_conversation`."""
    turn: int = 0
    """Its place among the case's turns."""
    traceparent: str = ""
    """A W3C trace context, new for every attempt. Pass it on, so that spans can be found."""
    is_traced: bool = False
    """The release has `traces = true`."""
    files: tuple[Attachment, ...] = ()
    """The files that go with `input`. In a conversation, those of its earlier turns too."""
    observation: Observation = field(default_factory=Observation, repr=False, compare=False)
    """A Python release notes here the requests that it sends to a model."""

    def payload(
        self, data_of: Callable[[Attachment], str] = Attachment.base64
    ) -> dict[str, JsonValue]:
        payload: dict[str, Any] = {
            "case_id": self.case_id,
            "call_id": self.call_id,
            "input": self.input,
            "context": self.context,
        }
        if self.files:  # a strict service that takes no files would refuse the key
            payload["files"] = [file.as_json(data_of(file)) for file in self.files]
        return payload


def _manifest_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else str(value)


class ReleaseSettings(CallSettings):
    """The keys of `[releases.NAME]` that all kinds share. Subclass it to add a kind's own."""

    manifest: dict[str, Annotated[str, BeforeValidator(_manifest_text)]] = {}
    """What this release is declared to be. An echoed value that differs stops the run."""
    deterministic: bool = False
    """Call it once for each case, and reuse the reply."""
    outage_wait_s: NonNegative = 60
    """The longest that the run waits for this release to come back."""
    history: Annotated[HistoryFormat, AnyCase] = "chat"
    """The format of a conversation's earlier turns. `text` omits tool calls, and `none` all
    turns.
    """
    traces: bool = False
    """Take tool calls, evidence, usage and model from the OpenTelemetry spans of each call."""


_FIRST_KEYS = {
    "python": ("target",),
    "http": ("url", "headers", "body", "reply", "identities"),
    "command": ("argv", "reply"),
    "git": ("ref", "link"),
    "openai": (
        *("model", "base_url", "api_key_env", "headers", "params"),
        *("system", "system_file", "prompt"),
    ),
    "anthropic": (),
}
"""The keys that each built-in kind had in 0.1.0. A key that was added later counts towards a
release's identity only when it is set, so that stored fingerprints stay valid.
"""


def identifying_keys(kind: str, settings: ReleaseSettings) -> dict[str, Any]:
    """The values of the kind's own keys, and `history` if it is set."""
    shared = set(ReleaseSettings.model_fields)
    own = settings.model_dump(mode="json", exclude=shared)
    changed = settings.model_dump(mode="json", exclude=shared - {"history"}, exclude_defaults=True)
    first = _FIRST_KEYS.get(kind, own)
    kept = {key: value for key, value in own.items() if key in first or key in changed}
    return kept | {key: value for key, value in changed.items() if key in shared}


S = TypeVar("S", bound=ReleaseSettings)


class Release(Generic[S]):
    kind: ClassVar[str]
    settings_model: ClassVar[type[ReleaseSettings]] = ReleaseSettings
    short_form: ClassVar[str] = ""
    """An example of the kind's short form, for messages."""
    short_form_key: ClassVar[str] = ""
    """The key that is given what follows the colon of the short form."""
    follows_the_candidate: ClassVar[bool] = False
    """Whether the kind is derived from the candidate, as `git` is. If so, `follow` is called."""
    takes_files: ClassVar[bool] = False
    """Whether `call` passes `call.files` on. If it does not, a case with files is refused."""
    resources: Resources
    """What the run shares, such as its connections. It is set before `open`."""
    reply_hooks: ReplyHooks = ()
    changed_lines: ChangedLines | None = None
    """Those in which the working tree differs from this baseline. Asked after `open`."""
    starts_cold = False
    """Whether it is sent a first call that is not compared. Asked after `start`."""

    def __init__(self, settings: S, root: Path) -> None:
        """Only store the arguments, and do any work in `open`. `root` is the folder of
        gate.toml.
        """
        self.settings = settings
        self.root = root

    @classmethod
    def parse_short_form(cls, text: str) -> dict[str, Any] | None:
        """The settings that `text` stands for, or None if it is not this kind's short form."""
        prefix = cls.short_form.partition(":")[0] + ":"
        is_ours = cls.short_form_key and text.startswith(prefix)
        return {cls.short_form_key: text.removeprefix(prefix)} if is_ours else None

    def identity(self) -> dict[str, Any]:
        """What is being called. Two releases with the same identity are the same release."""
        return identifying_keys(self.kind, self.settings)

    def is_same(self, other: Release[Any]) -> bool:
        return (self.kind, self.identity()) == (other.kind, other.identity())

    def repeats_itself(self, case: Case) -> bool:
        """Whether one trial can stand for all. A simulated user never talks the same way twice."""
        return self.settings.deterministic and case.user is None

    def secrets(self) -> list[str]:
        """More values to mask. Those that gate.toml shows to be credentials are masked already."""
        return []

    def manifest(self) -> dict[str, str]:
        """What the kind knows about this release, such as a hash of its prompt. Asked after
        `open`.
        """
        return {}

    def notes(self) -> list[str]:
        """Remarks for the report on how the release was run. Asked after `start`."""
        return []

    def follow(self, candidate: Release[Any], name: str, settings: Settings) -> None:
        """Called before `open`, on a baseline whose kind `follows_the_candidate`."""

    def rehearse(self, cases: Sequence[Case]) -> None:
        """Raise ConfigError if a case's request cannot be built. It connects to nothing."""

    def files_for(self, case: Case, turn: int) -> tuple[Attachment, ...]:
        """The files to send at this turn. An earlier turn's go along only if its message does."""
        files = case.files_until(turn)
        if files and not self.is_sent_earlier_turns():
            return tuple(file for file in files if file.turn == turn)
        return files

    def is_sent_earlier_turns(self) -> bool:
        return self.settings.history != "none"

    def require_taken(self, files: Sequence[Attachment]) -> None:
        """Raise FileRefused if one call would not pass all of these on. It needs no `open`.

        A kind that follows the candidate leaves this to the release that it opens.
        """
        if not (self.takes_files or self.follows_the_candidate):
            raise FileRefused(
                f"the kind '{self.kind}' does not take files; have its `call` pass on "
                "`call.files`, and set `takes_files = True` on its class"
            )

    def require_files_of(self, case: Case) -> None:
        """`require_taken`, for each turn of the case that has files."""
        for turn in sorted({file.turn for file in case.files}):
            self.require_taken(self.files_for(case, turn))

    def open(self, cases: Sequence[Case]) -> None:
        """Get ready, or raise ConfigError. Both releases are opened before either is called."""

    async def start(self) -> None:
        """Finish getting ready after `open`, on the event loop of `call`, or raise ConfigError."""

    async def call(self, call: Call) -> object:
        """Return text or a reply object. Any exception but InfrastructureError fails the trial."""
        raise NotImplementedError

    async def answer(self, call: Call) -> Reply:
        """`call`, with its result read as a reply and its exception as a CallError."""
        if not call.files:
            return await self.read(await self.guarded_call(call), call)
        with unchanged(call.files, call.case_id):
            return await self.read(await self.guarded_call(call), call)

    async def guarded_call(self, call: Call) -> object:
        try:
            return await self.call(call)
        except (CallError, RunStopped, asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # sys.exit() and pytest.skip() too
            raise provider_trouble(error) or crash(error) from None

    async def read(self, returned: object, call: Call) -> Reply:
        asked = call.input
        if call.turn and self.settings.history == "none":  # it keeps the earlier turns itself
            asked = [{"role": "user", "content": asked}] * (call.turn + 1)
        try:
            if not self.reply_hooks:
                return read_reply(returned, asked)
            reply: Reply = await in_thread(partial(read_reply, returned, asked, self.reply_hooks))
        except CallError as error:
            # A stream sends status 200 first, so a used-up quota shows only in its error event.
            if isinstance(stop := provider_error(400, {}, str(error)), RunStopped):
                raise stop from None
            raise
        return reply

    @property
    def observes_model_calls(self) -> bool:
        """Whether `call` fills `call.observation`, and replays what that holds."""
        return False

    def own_spans(self) -> TakeSpans | None:
        """How to get the spans straight from the release, or None if it has to export them."""
        return None

    async def close(self) -> None:
        """Runs on the same event loop as `call`."""


@dataclass(frozen=True, slots=True)
class Answer:
    """One release's answer to one case: a trial that has not been checked yet."""

    replies: list[Reply]
    """One for each turn that was answered."""
    error: str | None = None
    first_attempt_failed: bool = False
    timeout_ms: float | None = None
    stored_checks: list[CheckResult] | None = None
    """The earlier results of the checks. They are reused when the stored replies were masked."""
    traceback: str | None = None
    received_at: float | None = None
    """When a live reply arrived, as `clock.now` gives it."""
    broken_off: tuple[Answer, ...] = ()
    """Earlier attempts that crashed after saying or doing something, which hard checks must see."""
    observations: Annotated[Sequence[Any], Field(exclude=True)] = ()
    """The `Observation` of each turn, also of one that crashed."""


class StoredRelease(Release[S]):
    """A release that replays a limited number of stored trials of each case, and makes no calls."""

    takes_files = True

    def stored_runs(self, case: Case) -> int:
        raise NotImplementedError

    def runs_available(self, case: Case) -> float:
        stored = self.stored_runs(case)
        return math.inf if stored and self.repeats_itself(case) else stored

    def replay(self, case: Case, index: int) -> Answer:
        raise NotImplementedError

    def stored_at(self) -> datetime | None:
        return None


def _variable_text(value: object) -> object:
    """`DEBUG = true` and `TOP_K = 5` mean what they would in a shell."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _can_be_set(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"'{name}' cannot be set; write each variable as NAME = \"value\"")
    return variables


_Value = Annotated[str, BeforeValidator(_variable_text, json_schema_input_type=str | float | bool)]
Variables = Annotated[dict[str, _Value], AfterValidator(_can_be_set)]
"""The key `env` of a release."""
