"""Each model API's requests and responses. Releases, judges and simulators all go through these."""

from collections.abc import Sequence
from typing import ClassVar

from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.calls.files.model_apis import ANTHROPIC, CHAT, RESPONSES, ModelApi
from pytest_aigate.calls.http_errors import provider_error, provider_result
from pytest_aigate.calls.settings import ModelSettings
from pytest_aigate.calls.transport import HttpRequest, HttpResponse
from pytest_aigate.providers.messages import as_anthropic_messages, as_response_items
from pytest_aigate.replies import chat
from pytest_aigate.replies.content import content_text
from pytest_aigate.replies.failures import failure_error, is_a_block
from pytest_aigate.replies.values import Json, as_object, objects, parse_json
from pytest_aigate.util.errors import InfrastructureError
from pytest_aigate.util.text import as_text, clip

_ANTHROPIC_MAX_TOKENS = 4096
"""The API requires `max_tokens` and has no default. Every model allows this many."""
_ONLY_FOR_MCP = ("annotations", "outputSchema", "title", "icons", "execution", "_meta", "meta")
"""Keys of an MCP tool that tell its client something. Anthropic refuses a key it does not know."""


class ChatApi:
    """OpenAI's Chat Completions. The other APIs say how they differ from it."""

    files: ClassVar[ModelApi] = CHAT
    _path = "/chat/completions"

    def __init__(self, settings: ModelSettings) -> None:
        """Raises ConfigError."""
        self.settings, self.address = settings, settings.address
        self._url, self._headers = settings.url(self._path), settings.request_headers()

    def request(
        self, messages: list[Json], more: Json, files: Sequence[Attachment] = ()
    ) -> HttpRequest:
        """`messages` are chat messages, the system prompt included. `more` joins the body."""
        body = self.settings.request_body(more | self._body(messages))
        return HttpRequest(self._url, self._headers, body, files)

    def read_response(self, response: HttpResponse) -> Json:
        """The result, for `read_reply`. Raises a CallError or RunStopped if there is none."""
        body = as_object(parse_json(response.text))
        if 200 <= response.status < 300 and self.is_a_result(body):
            return body
        if response.status in (200, 400, 403) and is_a_block(body):
            return {"output": "", "refused": True, "tool_calls": [], "usage": {"cost": 0}}
        if not 200 <= response.status < 300:
            raise provider_error(response.status, response.headers, response.text)
        if body.get("error") and isinstance(reported := failure_error(body), InfrastructureError):
            raise reported
        shown = clip(as_text(provider_result(response.text)), 300)
        raise InfrastructureError(f"the server sent no answer: {shown}")

    @classmethod
    def tool(cls, function: Json) -> Json:
        """A function's `name`, `description` and `parameters` as this API spells them."""
        kept = {key: function[key] for key in function if key not in _ONLY_FOR_MCP}
        return cls._tool(kept)

    @staticmethod
    def _tool(function: Json) -> Json:
        return {"type": "function", "function": function}

    def reply_format(self, name: str, schema: Json) -> Json:
        """The part of a body that asks for a reply in this JSON Schema."""
        strict = {"name": name, "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": strict}}

    def _body(self, messages: list[Json]) -> Json:
        return {"messages": messages}

    def is_a_result(self, body: Json) -> bool:
        choice = next(iter(objects(body.get("choices"))), {})
        return bool(chat.first_choice(body, "message") or choice.get("finish_reason"))


class ResponsesApi(ChatApi):
    """OpenAI's Responses API. No judge speaks it, so it is never asked for a `reply_format`."""

    files = RESPONSES
    _path = "/responses"

    @staticmethod
    def _tool(function: Json) -> Json:
        return {"type": "function"} | function

    def _body(self, messages: list[Json]) -> Json:
        return {"input": as_response_items(messages)}

    def is_a_result(self, body: Json) -> bool:
        is_one = body.get("object") == "response" or bool(objects(body.get("output")))
        return is_one and isinstance(body.get("output"), list)


class MessagesApi(ChatApi):
    """Anthropic's Messages API."""

    files = ANTHROPIC

    def __init__(self, settings: ModelSettings) -> None:
        """`base_url` may end in /v1, as OpenAI's clients want it, or not, as Anthropic's do."""
        has_version = settings.address.partition("?")[0].rstrip("/").endswith("/v1")
        self._path = "/messages" if has_version else "/v1/messages"
        super().__init__(settings)

    @staticmethod
    def _tool(function: Json) -> Json:
        return {("input_schema" if k == "parameters" else k): each for k, each in function.items()}

    def reply_format(self, name: str, schema: Json) -> Json:
        given = as_object(self.settings.params.get("output_config"))  # it may set the effort
        return {"output_config": given | {"format": {"type": "json_schema", "schema": schema}}}

    def _body(self, messages: list[Json]) -> Json:
        params = self.settings.params
        body = {
            "max_tokens": params.get("max_tokens", _ANTHROPIC_MAX_TOKENS),
            "messages": as_anthropic_messages(messages),
        }
        system = [
            content_text(m["content"]) for m in messages if m["role"] in ("system", "developer")
        ]
        if not system:
            return body
        # `params.system` may hold blocks that are marked for the prompt cache, so they stay blocks.
        given = params.get("system", [])
        if not given:
            return body | {"system": "\n\n".join(system)}
        blocks = given if isinstance(given, list) else [{"type": "text", "text": given}]
        return body | {"system": [*blocks, *({"type": "text", "text": each} for each in system)]}

    def is_a_result(self, body: Json) -> bool:
        return body.get("role") == "assistant" and isinstance(body.get("content"), list)
