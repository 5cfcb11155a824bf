"""The requests of OpenAI's Batch API. Each method is one attempt, and raises a CallError."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast
from urllib.parse import quote

from pydantic import ValidationError

from pytest_aigate.calls import http_errors
from pytest_aigate.calls.settings import ModelSettings, headers_from_openai_variables
from pytest_aigate.util.errors import InfrastructureError
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import clip

R = TypeVar("R", bound=Record)


MOST_REQUESTS = 50_000
MOST_BYTES = 190_000_000
"""A little under the API's limit of 200 MB."""

_ENDPOINT = "/v1/chat/completions"
_FINAL_STATES = ("completed", "failed", "expired", "cancelled")


class UploadedFile(Record):
    id: str
    status: str | None = None


class Batch(Record):
    id: str
    status: str
    input_file_id: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: Any = None

    @property
    def is_over(self) -> bool:
        return self.status in _FINAL_STATES

    @property
    def result_files(self) -> list[str]:
        """The ids of its result files. An expired or cancelled batch can have some too."""
        return [each for each in (self.output_file_id, self.error_file_id) if each]


def request_line(custom_id: str, body: dict[str, Any]) -> bytes:
    line = {"custom_id": custom_id, "method": "POST", "url": _ENDPOINT, "body": body}
    return json.dumps(line).encode() + b"\n"


class BatchApi:
    def __init__(self, settings: ModelSettings, timeout_s: float) -> None:
        """It imports the openai client, which is slow. Raises ConfigError."""
        import openai

        self._settings = settings
        connect_timeout_s = min(http_errors.CONNECT_TIMEOUT_S, timeout_s / 2)
        try:
            self._client = openai.AsyncOpenAI(
                api_key="none",
                max_retries=0,
                timeout=openai.Timeout(None, connect=connect_timeout_s),
                http_client=openai.DefaultAioHttpClient(),
            )
        except Exception as error:  # the client's copy of httpx has error classes of its own
            raise http_errors.unusable_client(error) from None
        # The client would send the headers from OpenAI's variables to any server. They are removed
        # unless the settings want them.
        wanted, unasked = settings.request_headers(), headers_from_openai_variables()
        self._headers: dict[str, Any] = {}
        for name in (*self._client.default_headers, "Authorization"):
            if name.lower() in (*wanted, *unasked, "authorization") and name not in self._headers:
                self._headers[name] = wanted.pop(name.lower(), openai.Omit())
        self._headers |= wanted

    async def upload(self, lines: Iterable[bytes]) -> UploadedFile:
        file = ("file", ("aigate.jsonl", b"".join(lines), "application/octet-stream"))
        sent = await self._json("post", "/files", body={"purpose": "batch"}, files=[file])
        return _as(UploadedFile, sent)

    async def file(self, file_id: str) -> UploadedFile:
        return _as(UploadedFile, await self._json("get", f"/files/{quote(file_id, safe='')}"))

    async def create(self, file_id: str) -> Batch:
        body = {"input_file_id": file_id, "endpoint": _ENDPOINT, "completion_window": "24h"}
        return _as(Batch, await self._json("post", "/batches", body=body))

    async def find(self, file_id: str) -> Batch | None:
        """The batch that was made from this file, if it is among the latest hundred."""
        page = await self._json("get", "/batches", query={"limit": 100})
        if not isinstance(page.get("data"), list):
            raise _unexpected(page)
        batches = (_as(Batch, each) for each in page["data"])
        return next((each for each in batches if each.input_file_id == file_id), None)

    async def retrieve(self, batch_id: str) -> Batch:
        return _as(Batch, await self._json("get", f"/batches/{quote(batch_id, safe='')}"))

    async def results(self, file_id: str) -> dict[str, dict[str, Any]]:
        """The results in a file, by `custom_id`. A damaged line loses only its own request."""
        content = await self._request("get", f"/files/{quote(file_id, safe='')}/content")
        found = {}
        for line in content.splitlines():
            with suppress(ValueError, RecursionError, LookupError, TypeError):
                result = json.loads(line)
                found[result["custom_id"]] = result
        return found

    async def delete(self, file_id: str) -> None:
        await self._request("delete", f"/files/{quote(file_id, safe='')}")

    async def close(self) -> None:
        await self._client.close()

    async def _json(self, method: str, path: str, **parts: Any) -> dict[str, Any]:
        content = await self._request(method, path, **parts)
        return http_errors.provider_result(content.decode(errors="replace"))

    async def _request(self, method: str, path: str, **parts: Any) -> bytes:
        """It avoids the client's typed methods, which take 50% more CPU time."""
        import openai

        options = {"headers": dict(self._headers), "params": parts.pop("query", {})}
        if "files" in parts:  # the client then adds the boundary
            options["headers"]["Content-Type"] = "multipart/form-data"
        send, url = getattr(self._client, method), self._settings.url(path)
        try:
            return cast("bytes", await send(url, cast_to=bytes, options=options, **parts))
        except openai.APIStatusError as error:
            got = error.response
            raise http_errors.provider_error(got.status_code, got.headers, got.text) from None
        except openai.APIConnectionError as error:
            raise http_errors.connection_error(error) from None


def _as(kind: type[R], sent: object) -> R:
    try:
        return kind.model_validate(sent)
    except ValidationError:
        raise _unexpected(sent) from None


def _unexpected(sent: object) -> InfrastructureError:
    return InfrastructureError(f"not the Batch API: {clip(json.dumps(sent), 200)}", retryable=False)
