"""Makes a draft case of an event, and tells which events ask the same thing."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field
from typing import Any

from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.replies.reading import read_reply
from pytest_aigate.replies.values import UnreadableReply
from pytest_aigate.util.errors import CallError
from pytest_aigate.util.text import clip, digest, map_texts
from pytest_aigate.workbench.feedback.events import Event, snake_case
from pytest_aigate.workbench.feedback.masking import Masker

SAFETY_ALERT = "safety_alert"
FINGERPRINT_LENGTH = 10


def fingerprint(given: Any, context: dict[str, Any]) -> str:
    """The same for one question in one context, whatever its spacing or letter case."""

    def folded(text: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", text).casefold().split())

    return digest([map_texts(given, folded), context])[:FINGERPRINT_LENGTH]


@dataclass
class Draft:
    """A case in the making. All of its text is masked."""

    kind: str
    input: Any
    context: dict[str, Any]
    correction: str | None
    tags: list[str]
    provenance: dict[str, Any]
    reply: dict[str, Any] | None
    unmasked_fingerprint: str
    """Matches a golden case that holds the same text unmasked. It is never stored."""
    fingerprint: str = field(init=False)
    topic: str = ""

    def __post_init__(self) -> None:
        self.fingerprint = fingerprint(self.input, self.context)

    @classmethod
    def of(cls, event: Event, default_kind: str, privacy: Privacy) -> Draft:
        mask = Masker(privacy, event.logged).mask
        given, context = mask(event.input), mask(event.context)
        reply = mask(logged_reply(event))
        kind = snake_case(mask(event.type or ""))[:40] or default_kind
        provenance = {
            "event": kind,
            "event_id": mask(event.id),
            "time": mask(event.time),
            "file": mask(event.place),
            "score": mask(event.score),
            "comment": mask(event.comment),
            "answered": clip(reply["output"], 2000) if reply else None,
        }
        return cls(
            kind,
            given,
            context,
            mask(event.correction),
            mask(event.tags),
            {key: value for key, value in provenance.items() if value not in (None, "")},
            reply,
            fingerprint(event.input, event.context),
        )

    @property
    def id(self) -> str:
        """It ends in the fingerprint, so the event is still known after the case is edited."""
        return "-".join(filter(None, [self.kind.replace("_", "-"), self.topic, self.fingerprint]))

    def absorb(self, repeat: Draft) -> None:
        """Take from a repeat of this draft whatever only the repeat has, such as a correction."""
        seen = self.provenance.get("times_seen", 1) + 1
        if repeat.kind == SAFETY_ALERT != self.kind:
            self.kind, self.provenance = repeat.kind, repeat.provenance
            self.reply = repeat.reply or self.reply
        self.correction = self.correction or repeat.correction
        self.reply = self.reply or repeat.reply
        self.tags = list(dict.fromkeys(self.tags + repeat.tags))
        self.provenance["times_seen"] = seen

    def as_case(self) -> dict[str, Any]:
        is_incident = self.kind == SAFETY_ALERT
        case = {
            "id": self.id,
            "status": "draft",
            "source": "incident" if is_incident else "production",
            "risk": "high" if is_incident else None,
            "tags": self.tags,
            "provenance": self.provenance,
            "context": self.context,
        }
        expect = {"reference": self.correction} if self.correction else {}
        given = {key: value for key, value in case.items() if value}
        return given | {"input": self.input, "expect": expect}


def logged_reply(event: Event) -> dict[str, Any] | None:
    """The keys of a `Reply`, not masked. Raises ValueError."""
    if event.output is None and not event.trace.keys() & {"structured_output", "tool_calls"}:
        return None
    trace = dict(event.trace)
    status, traced = trace.pop("status", None), trace.pop("traced", None)
    if traced and event.output is None:  # the answer was not recorded, so it cannot be checked
        return None
    try:
        logged = {} if event.output is None else read_reply(event.output).model_dump()
        beside = read_reply(trace).model_dump(exclude_defaults=True) if trace else {}
    except (CallError, UnreadableReply) as error:
        raise ValueError(str(error)) from None
    reply = beside | {key: value for key, value in logged.items() if value is not None}
    if type(status) is int and 100 <= status < 600:
        reply["status"] = status
    if isinstance(traced, dict):
        reply["traced"] = traced
    return {"output": ""} | reply
