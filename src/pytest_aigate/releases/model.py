"""The releases that are a model and a prompt: one for each provider."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import JsonValue

from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.calls.settings import ModelSettings
from pytest_aigate.calls.spending import note_provider
from pytest_aigate.calls.transport import HttpRequest, HttpResponse
from pytest_aigate.cases.case import Case
from pytest_aigate.providers.apis import ChatApi, MessagesApi, ResponsesApi
from pytest_aigate.records.reply import Reply
from pytest_aigate.releases.base import Call, ReleaseSettings
from pytest_aigate.releases.over_http import OverHttp, Template, fill_text, rehearse
from pytest_aigate.replies import chat
from pytest_aigate.replies.reading import read_reply
from pytest_aigate.replies.values import Json, as_object
from pytest_aigate.util.errors import CallError, ConfigError
from pytest_aigate.util.files import read_text
from pytest_aigate.util.models import AnyCase
from pytest_aigate.util.text import as_text, digest

_PROMPT_FILES = (".txt", ".md", ".prompt")


class ModelReleaseSettings(ReleaseSettings, ModelSettings):
    system: str | None = None
    """The system prompt, or the path of a .txt, .md or .prompt file that holds it."""
    system_file: Path | None = None
    """A file of any name that holds the system prompt."""
    prompt: Template[str] | None = None
    """The user message, in place of the bare input."""
    tools: list[dict[str, JsonValue]] | str = []
    """The tools that the model may choose, or the path of a JSON file that lists them."""


M = TypeVar("M", bound=ModelReleaseSettings)


class ModelRelease(OverHttp[M]):
    own_body_keys: ClassVar[tuple[str, ...]]
    """The keys of a request that come from the case, and so cannot be set in `params`."""

    def api(self) -> type[ChatApi]:
        raise NotImplementedError

    @classmethod
    def parse_short_form(cls, text: str) -> dict[str, Any] | None:
        if not text.startswith(f"{cls.kind}:"):
            return None
        model, at, system = text.removeprefix(f"{cls.kind}:").rpartition("@")
        return {"model": model, "system_file": system} if at and model else {"model": at + system}

    def identity(self) -> dict[str, Any]:
        tools = {"tools": self._tools()} if self.settings.tools else {}
        return super().identity() | {"system": self._system_prompt(), "system_file": None} | tools

    def secrets(self) -> list[str]:
        key = self.settings.api_key()
        return [key] if key else []

    def manifest(self) -> dict[str, str]:
        prompts = [self._system, self.settings.prompt]
        tools = {"tools_hash": digest(self._offered)} if self._offered else {}
        return {"requested_model": self.settings.model, "prompt_hash": digest(prompts)} | tools

    def _system_prompt(self) -> str | None:
        system, path = self.settings.system, self.settings.system_file
        if system is not None and path is not None:
            raise ConfigError("a release has both system and system_file; keep one")
        if system and system.endswith(_PROMPT_FILES) and _is_path(system, self.root):
            path = Path(system)
        if path is None:
            return system
        try:
            return read_text(self.root / path)
        except ConfigError as error:
            raise ConfigError(f"the system prompt {path} cannot be read: {error}") from None

    def _tools(self) -> list[Json]:
        listed: Any = self.settings.tools
        if isinstance(path := listed, str):
            try:
                listed = json.loads(read_text(self.root / path))
            except (ConfigError, ValueError, RecursionError) as error:
                raise ConfigError(f"the tools in {path} cannot be read as JSON: {error}") from None
            listed = as_object(listed).get("tools", listed)
            if not listed or not isinstance(listed, list) or not all(map(as_object, listed)):
                raise ConfigError(f"{path} does not list tools; write a JSON list of objects")
        return [self._tool(number, each) for number, each in enumerate(listed, 1)]

    def _tool(self, number: int, given: Json) -> Json:
        """The tool in this API's format. It may be given in any provider's, or in MCP's."""
        if given.get("type", "function") != "function":
            return given  # one of the provider's own, such as its web search
        function = {key: each for key, each in given.items() if key not in ("type", "function")}
        function |= as_object(given.get("function"))
        if not isinstance(function.get("name"), str):
            raise ConfigError(f"tools: tool {number} has no name; give it one")
        schemas = [function.pop(key, None) for key in ("parameters", "input_schema", "inputSchema")]
        schema = next(filter(None, schemas), {"type": "object", "properties": {}})
        return self.api().tool(function | {"parameters": schema})

    def rehearse(self, cases: Sequence[Case]) -> None:
        settings = self.settings
        if settings.params.get("stream"):
            raise ConfigError("params.stream: replies are read whole; remove it")
        for key in settings.params.keys() & set(self.own_body_keys):
            raise ConfigError(f"params.{key}: it is filled from the case; use system and prompt")
        if settings.tools and "tools" in settings.params:
            raise ConfigError("a release has both tools and params.tools; keep one")
        if settings.history not in ("chat", "text"):
            raise ConfigError("history: a model is sent what its API takes; use chat or text")
        self._system, self._offered = self._system_prompt(), self._tools()
        if settings.prompt is not None:
            rehearse(self, self._messages, cases)

    def require_taken(self, files: Sequence[Attachment]) -> None:
        self.api().files.require_taken(files)

    def open(self, cases: Sequence[Case]) -> None:
        super().open(cases)
        self._api = self.api()(self.settings)

    async def start(self) -> None:
        await self.connect(self._api.address, self.settings.model)

    def _messages(self, call: Call) -> list[Any]:
        given: Any = call.input
        messages = given if chat.is_message_list(given) else [{"role": "user", "content": given}]
        messages = [each | {"content": _content(each.get("content"))} for each in messages]
        if self.settings.prompt is not None:
            latest = given[-1].get("content") if chat.is_message_list(given) else given
            messages[-1]["content"] = fill_text(self.settings.prompt, replace(call, input=latest))
        system = [{"role": "system", "content": self._system}] if self._system else []
        return system + messages

    def request(self, call: Call) -> HttpRequest:
        messages = self._messages(call)
        if call.files:
            messages = self._with_files(messages, call)
        return self._api.request(messages, {"tools": self._offered} if self._offered else {})

    def _with_files(self, messages: list[Json], call: Call) -> list[Json]:
        """The messages, with each file put before the text of the turn that it belongs to."""
        if not any(each["role"] == "user" for each in messages):
            messages.append({"role": "user", "content": ""})
        said = [each for each in messages if each["role"] == "user"]
        for turn in {file.turn for file in call.files}:
            message = said[turn - call.turn - 1]
            content = message["content"]
            if not isinstance(content, list):  # Anthropic refuses a blank text block
                content = [{"type": "text", "text": content}] if (content or "").strip() else []
            parts = [self._api.files.part(file) for file in call.files if file.turn == turn]
            message["content"] = parts + content
        return messages

    def read_response(self, response: HttpResponse) -> object:
        return self._api.read_response(response)

    async def read(self, returned: object, call: Call) -> Reply:
        reply = None
        try:
            return (reply := await super().read(returned, call))
        except CallError as error:
            reply = error.partial_reply
            raise
        finally:
            usage = reply.usage if reply else None
            note_provider(usage, self._api.address, self.settings.cost_per_call)


def _is_path(text: str, root: Path) -> bool:
    """Whether `system` names a file. A single word does, so that a typo is never the prompt."""
    return len(text.split()) == 1 or (len(text) < 200 and (root / text).is_file())


def _content(content: Any) -> Any:
    """Content parts pass as they are; any other structure is sent as JSON."""
    is_parts = isinstance(content, list) and all("type" in as_object(part) for part in content)
    return content if content is None or is_parts else as_text(content)


class OpenAISettings(ModelReleaseSettings):
    api: Annotated[Literal["chat", "responses"], AnyCase] = "chat"
    """Chat Completions, or the Responses API."""


class OpenAIRelease(ModelRelease[OpenAISettings]):
    """Behind any OpenAI-compatible endpoint."""

    kind = "openai"
    settings_model = OpenAISettings
    short_form = "openai:MODEL[@system.txt]"
    own_body_keys = ("messages", "input")

    def api(self) -> type[ChatApi]:
        return ChatApi if self.settings.api == "chat" else ResponsesApi


_MOST_PAUSES = 10


class AnthropicSettings(ModelReleaseSettings):
    @property
    def is_anthropic(self) -> bool:
        return True


class AnthropicRelease(ModelRelease[AnthropicSettings]):
    """Behind Anthropic's Messages API."""

    kind = "anthropic"
    settings_model = AnthropicSettings
    short_form = "anthropic:MODEL[@system.txt]"
    own_body_keys = ("messages",)

    def api(self) -> type[ChatApi]:
        return MessagesApi

    async def call(self, call: Call) -> object:
        """The API pauses a long turn with its own tools, and goes on when it is sent that turn."""
        request = self.request(call)
        body = as_object(request.body)
        responses = [as_object(await self.post(request, call))]
        while responses[-1].get("stop_reason") == "pause_turn" and len(responses) <= _MOST_PAUSES:
            so_far = {"role": "assistant", "content": _as_one_turn(responses)[-1]["content"]}
            resumed = replace(request, body=body | {"messages": [*body["messages"], so_far]})
            try:
                responses.append(as_object(await self.post(resumed, call)))
            except CallError as error:
                try:
                    read_reply(_as_one_turn(responses))
                except CallError as paused:  # what came before is paid for, and its tools have run
                    error.partial_reply = paused.partial_reply
                raise
        is_one_turn = len(responses) > 1 and self._api.is_a_result(responses[-1])
        return _as_one_turn(responses) if is_one_turn else responses[-1]


def _as_one_turn(responses: list[Json]) -> list[Json]:
    """The last response gets all the content. The others stay, since each has its own usage."""
    content = [block for response in responses for block in response["content"]]
    paused: list[Json] = [response | {"content": []} for response in responses[:-1]]
    return [*paused, responses[-1] | {"content": content}]
