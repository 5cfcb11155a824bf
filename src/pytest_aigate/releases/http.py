"""A release behind an HTTP endpoint."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field, JsonValue, model_validator

from pytest_aigate.calls.files.attachment import Attachment, FileRefused
from pytest_aigate.calls.http_errors import status_error
from pytest_aigate.calls.processes import PORT, Argv
from pytest_aigate.calls.settings import Url
from pytest_aigate.calls.transport import HttpRequest, HttpResponse, LoopbackTransport
from pytest_aigate.cases.case import Case
from pytest_aigate.checks import json_paths
from pytest_aigate.guest.snapshot import Stream
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Call, ReleaseSettings, Variables
from pytest_aigate.releases.command import RunsACommand, search_path
from pytest_aigate.releases.mapping import ReplyMapping, map_reply
from pytest_aigate.releases.over_http import (
    BodyTemplate,
    OverHttp,
    Template,
    fill_json,
    fill_text,
    placeholders_in,
    rehearse,
)
from pytest_aigate.replies.bodies import WEB_PAGE, parse_body
from pytest_aigate.replies.failures import NoAnswer
from pytest_aigate.util.errors import ApplicationError
from pytest_aigate.util.text import as_text, suggestion

if TYPE_CHECKING:
    from pytest_aigate.calls.service import Service


def _header_names(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError(f"'{name}' is not a header name; use letters, digits and '-'")
    return headers


_OWN_PORT = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\]):\{\{port\}\}(/|\?|$)")
Headers = Annotated[Template[dict[str, str]], AfterValidator(_header_names)]


class HttpSettings(ReleaseSettings):
    url: Template[Url]
    """Receives a POST for every call."""
    headers: Headers = {}
    body: BodyTemplate[JsonValue] = None
    """The JSON to send. By default it has case_id, call_id, input, context and any files."""
    reply: ReplyMapping = {}
    """A JSONPath for each reply key."""
    identities: dict[str, Headers] = {}
    """More headers for each identity. A case picks one with `context: {identity: NAME}`."""
    session: json_paths.JsonPath | None = None
    """Where a reply has the service's own id of the conversation, for {{session}}."""
    first_body: BodyTemplate[JsonValue] = None
    """Sent in place of `body` to open a conversation."""
    stream: Literal["pieces", "cumulative"] = "pieces"
    """`cumulative` if each event of a stream holds the whole text so far."""
    start: Argv | Literal[False] | None = None
    """The command that starts the service on {{port}}, in the folder of gate.toml."""
    ready: Annotated[str, Field(pattern=r"^/[!-~]*$")] | None = None
    """A path that answers a GET once the service is ready. By default, its port is tried."""
    env: Variables = {}
    """Environment variables for the service that `start` starts."""

    @model_validator(mode="after")
    def _every_key_is_used(self) -> Self:
        placed = placeholders_in([self.url, self.headers, self.body, self.identities])
        placed += placeholders_in(self.first_body)
        if ("session" in placed) != bool(self.session):
            raise ValueError("`session` says where a reply has {{session}}; use both or neither")
        # On a port of its own choice, one server could answer for both releases.
        if self.start and not _OWN_PORT.match(self.url):
            raise ValueError(f"with `start`, begin the url with http://127.0.0.1:{PORT}")
        if not self.start and "port" in placed:
            raise ValueError(f"{PORT} is that of a service that the gate starts; add `start`")
        if self.start is None and (self.ready or self.env):
            raise ValueError("`ready` and `env` need a service that the gate starts; add `start`")
        return self


@dataclass(frozen=True)
class _CallToAService(Call):
    session: JsonValue = None
    port: int = 0


def _url_value(text: str) -> str:
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


class HttpRelease(OverHttp[HttpSettings], RunsACommand[HttpSettings]):
    kind = "http"
    settings_model = HttpSettings
    short_form = "https://HOST/PATH"
    in_a_checkout: tuple[object, int] | None = None
    """Set it before `open` if the service runs in one: what tells the service from others and names
    no worker's own checkout, and the open file that keeps this one.
    """
    _service: Service | None = None

    @classmethod
    def parse_short_form(cls, text: str) -> dict[str, Any] | None:
        return {"url": text} if text.lower().startswith(("http://", "https://")) else None

    def rehearse(self, cases: Sequence[Case]) -> None:
        rehearse(self, self.request, cases)

    def open(self, cases: Sequence[Case]) -> None:
        super().open(cases)
        if self.settings.start:
            from pytest_aigate.calls.service import Launch, Service

            settings, self.transport, self.starts_cold = self.settings, LoopbackTransport, True
            host = urlsplit(settings.url).hostname or ""
            wait_s = max(settings.outage_wait_s, settings.timeout_s)
            variables = {**self.variables(), "PATH": search_path(self.variables())}
            how = self.command(), self.root, variables, host, settings.ready, wait_s
            identity, *held = self.in_a_checkout or (settings.model_dump_json(),)
            self._service = Service(Launch(*how, held), identity, self.resources)

    async def start(self) -> None:
        starting = [self._service.start()] if self._service else []
        await asyncio.gather(self.connect(self.settings.url), *starting)

    async def close(self) -> None:
        if self._service:
            await self._service.leave()

    async def call(self, call: Call) -> object:
        post = partial(super().call, call)
        answer: Any = await (self._service.answering(post) if self._service else post())
        body, status = answer
        if self.settings.session or self.settings.first_body is not None:
            self._keep_the_session(call, body)
        is_cumulative = self.settings.stream == "cumulative"
        return map_reply(self.settings.reply, body, call.input, is_cumulative=is_cumulative), status

    @cached_property
    def _sessions(self) -> dict[str, JsonValue]:
        """The conversations that have begun, each with the service's id for it."""
        return {}

    @cached_property
    def _placed(self) -> set[str]:
        first, later = self.settings.first_body, set(placeholders_in(self.settings.body))
        missed = set() if first is None else later - set(placeholders_in(first))
        return later - {name for name in missed if name.startswith("files")}

    def is_sent_earlier_turns(self) -> bool:
        names = {name.partition(".")[0] for name in self._placed}
        return super().is_sent_earlier_turns() and (
            bool({"input", "messages"} & names) or "message" not in names
        )

    def require_taken(self, files: Sequence[Attachment]) -> None:
        if self.settings.body is None or "files" in self._placed:
            return
        left_out = [
            file
            for number, file in enumerate(files)
            if self._placed.isdisjoint({f"files.{number}", f"files.{number}.data"})
        ]
        if len(left_out) == len(files):
            raise FileRefused(
                "its `body` has no {{files}}, so they would not be sent; add that, or "
                "{{files.0.data}} for the base64 data of the first"
            )
        if left_out:
            why = "its `body` places only some files; use {{files}}, or place this one too"
            raise FileRefused(why, left_out[0])

    def request(self, call: Call) -> HttpRequest:
        settings, headers = self.settings, {}
        port = self._service.port if self._service else 0
        call = _CallToAService(**vars(call), session=self._session_of(call), port=port)
        for name, written in (settings.headers | self._identity_headers(call)).items():
            value = fill_text(written, call).strip()
            if not value.replace("\t", " ").isprintable():
                raise ValueError(f"the header {name} would hold a line break; send it in the body")
            if call.session is not None or "session" not in placeholders_in(written):
                headers[name] = value
        template = settings.body
        # Built for a first call too, so that a rehearsal finds what it lacks.
        body = call.payload(Attachment.marker) if template is None else fill_json(template, call)
        if settings.first_body is not None and call.conversation_id not in self._sessions:
            body = fill_json(settings.first_body, call)
        return HttpRequest(fill_text(settings.url, call, _url_value), headers, body)

    def _session_of(self, call: Call) -> JsonValue:
        path, session = self.settings.session, self._sessions.get(call.conversation_id)
        if path and session is None and call.conversation_id in self._sessions:
            if any(each is not None for each in self._sessions.values()):
                raise ApplicationError(f"its earlier replies had nothing at {path}")
            message = f"no reply of the {call.side} has anything at {path}; correct `session`"
            raise RunStopped(StopReason.REPLY_UNREADABLE, message)
        return session

    def _keep_the_session(self, call: Call, body: object) -> None:
        self._sessions.setdefault(call.conversation_id, None)
        if path := self.settings.session:
            for event in body if isinstance(body, Stream) else [body]:
                for found in json_paths.find(path, event):
                    if found not in (None, ""):
                        self._sessions[call.conversation_id] = found

    def _identity_headers(self, call: Call) -> dict[str, str]:
        identities = self.settings.identities
        if not identities or "identity" not in call.context:
            return {}
        name = as_text(call.context["identity"])
        if name not in identities:
            fix = suggestion(name, identities)
            raise ValueError(f"the release has no identity '{name}'; {fix}")
        return identities[name]

    def read_response(self, response: HttpResponse) -> tuple[object, int]:
        if not 200 <= response.status < 300:
            raise status_error(response.status, response.headers, response.text)
        content_type = response.headers.get("content-type", "").lower()
        body = parse_body(response.text, content_type or "text/plain")
        if isinstance(body, str) and WEB_PAGE.match(body) and "output" not in self.settings.reply:
            raise NoAnswer(
                "the reply is a web page, such as a login or an error page; check the URL and "
                'the headers, or set reply = { output = "$" } if a page is the answer'
            )
        return body, response.status

    async def read(self, returned: Any, call: Call) -> Reply:
        body, status = returned
        reply = await super().read(body, call)
        reply.status = status
        return reply
