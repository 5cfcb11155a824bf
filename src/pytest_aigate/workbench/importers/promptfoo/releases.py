"""Suggests a release for each prompt on each HTTP or OpenAI-compatible provider of a config."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from pytest_aigate.privacy.secrets import names_credential
from pytest_aigate.util.text import quoted
from pytest_aigate.workbench.importers.found import CannotImport, Found, Kind, slug
from pytest_aigate.workbench.importers.promptfoo.javascript.conversion import response_path
from pytest_aigate.workbench.importers.promptfoo.values import DATA_SUFFIXES, Files, fill, is_file
from pytest_aigate.workbench.reading.documents import Entry

_READ = {"url", "method", "headers", "body", "queryParams", "auth", "maxRetries"}
_READS_THE_RESPONSE = ("transformResponse", "responseParser")
_CHANGES_THE_REQUEST = ("request", "transformRequest", "multipart", "signatureAuth", "session")
_AS_JSON = re.compile(r"\{\{\s*([\w.]+)\s*\|\s*dump(?:\s*\|\s*safe)?\s*\}\}")
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")

Remark = Callable[[Kind, str, str], None]
"""Takes the kind of a remark, its subject and its reason."""

_PROVIDER = re.compile(
    r"(openai|openrouter|groq|ollama):(?:chat:)?"
    r"(?!(?:completion|embeddings?|assistant|image|realtime|responses|moderation):)(.+)"
)
_SERVERS = {
    "openrouter": {"base_url": "https://openrouter.ai/api/v1", "api_key_env": "OPENROUTER_API_KEY"},
    "groq": {"base_url": "https://api.groq.com/openai/v1", "api_key_env": "GROQ_API_KEY"},
    "ollama": {"base_url": "http://localhost:11434/v1"},
}
_SETTINGS = {"apiBaseUrl": "base_url", "apiKeyEnvar": "api_key_env"}
_PARAMS = (
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "presence_penalty",
    "frequency_penalty",
    "reasoning_effort",
    "seed",
    "stop",
    "response_format",
    "tools",
    "tool_choice",
)
_BY_HAND = "describe it under [releases] (docs/releases.md)"
_MOST_RELEASES = 200


class HttpProvider:
    def __init__(self, provider_id: str, config: dict[str, Any], remark: Remark) -> None:
        self._config, self._remark = config, remark
        if key := next(filter(config.get, _CHANGES_THE_REQUEST), None):
            raise CannotImport(f"its config.{key} builds the request in a way that no release does")
        if str(config.get("method", "GET")).upper() != "POST":
            raise CannotImport("an http release sends only POST requests")
        self._headers, self._query = (self._table(key) for key in ("headers", "queryParams"))
        self._authenticate(config.get("auth"))
        self.url = str(config.get("url") or provider_id)
        self._body = self._json_body()
        transform = next(filter(None, map(config.get, _READS_THE_RESPONSE)), "json")
        self._output = response_path(str(transform).strip())
        for key in config.keys() - _READ - {*_READS_THE_RESPONSE}:
            remark("not_imported", f"provider config.{key}", "the suggested release is without it")

    @property
    def host(self) -> str:
        try:
            return urlsplit(self.url).hostname or "http"
        except ValueError:
            return "http"

    def _table(self, key: str) -> dict[str, str]:
        table = self._config.get(key) or {}
        if not isinstance(table, dict):
            raise CannotImport(f"its config.{key} should be a mapping")
        return {name: self._without_secret(name, str(value)) for name, value in table.items()}

    def _without_secret(self, name: str, value: str) -> str:
        """The suggested file may be committed, so a credential is read from the environment."""
        if "{{" in value or not names_credential(name):
            return value
        variable = re.sub(r"\W+", "_", name).upper().strip("_")
        self._remark("note", f"provider {name}", f"it is a secret, so set the variable {variable}")
        scheme = re.findall(r"(?i)\A(?:bearer |basic )?", value)[0]
        return f"{scheme}{{{{env.{variable}}}}}"

    def _authenticate(self, auth: object) -> None:
        match auth:
            case {"type": "bearer", "token": str(token)}:
                value = self._without_secret("Authorization", f"Bearer {token}")
                self._headers["Authorization"] = value
            case {"type": "api_key", "keyName": str(name), "value": str(key), "placement": where}:
                table = self._query if where == "query" else self._headers
                table[name] = self._without_secret("API key", key)
            case None:
                pass
            case _:
                raise CannotImport("only the auth types bearer and api_key are converted")

    def _json_body(self) -> Any:
        body = self._config.get("body")
        named = next((name for name in self._headers if name.lower() == "content-type"), None)
        content_type = self._headers.pop(named) if named else ""
        if "application/json" not in content_type and (named or isinstance(body, str)):
            raise CannotImport("an http release sends only JSON")
        if isinstance(body, str):
            try:
                body = json.loads(_AS_JSON.sub(r'"{{\1}}"', body))
            except (ValueError, RecursionError):
                raise CannotImport("its body is a template and not JSON; write it out") from None
        if not isinstance(body, dict | list) or _holds_null(body):
            raise CannotImport("it needs a body, and gate.toml cannot spell null in one")
        return body

    def release(self, prompt: Any) -> dict[str, Any]:
        """`prompt` is text or a list of messages, with promptfoo's own placeholders."""

        def filled(value: Any, name: str = "", prompt: Any = prompt) -> Any:
            if isinstance(value, dict):
                return {key: filled(each, key, prompt) for key, each in value.items()}
            if isinstance(value, list):
                return [filled(each, name, prompt) for each in value]
            if not isinstance(value, str):
                return value
            if prompt is not None and _PROMPT.fullmatch(value):
                return filled(prompt, prompt=None)

            def placeholder(variable: str) -> str:
                if variable != "prompt" or prompt is None:
                    return f"{{{{{'' if variable.startswith('env.') else 'input.'}{variable}}}}}"
                if not isinstance(prompt, str):
                    raise CannotImport("a list of messages cannot be sent inside a text")
                return str(filled(prompt, prompt=None))

            return fill(self._without_secret(name, value), placeholder)

        url = filled(self.url)
        for name, value in filled(self._query).items():
            url += f"{'&' if '?' in url else '?'}{quote(name)}={quote(value, safe='{}')}"
        release = {"kind": "http", "url": url, "headers": filled(self._headers)}
        release |= {"body": filled(self._body), "reply": {"output": self._output}}
        if type(retries := self._config.get("maxRetries")) is int:
            release["retries"] = retries
        return {key: value for key, value in release.items() if key != "headers" or value}


def _holds_null(value: Any) -> bool:
    parts = list(value.values()) if isinstance(value, dict) else value
    return any(map(_holds_null, parts)) if isinstance(parts, list) else value is None


def providers_of(config: Entry) -> list[Entry]:
    return config.at("providers").each() or config.at("targets").each()


class Sent(NamedTuple):
    """What a config shows about which variables its providers were sent."""

    words: frozenset[str] = frozenset()
    """The words in its prompts and providers."""
    is_complete: bool = False


class _Provider(NamedTuple):
    name: str
    release: Callable[[Any], dict[str, Any]]
    """Takes a prompt as it was written, or None where the config has none."""


def suggest(config: Entry, files: Files, found: Found) -> Sent:
    providers, prompts, texts = [], [], [each.value for each in providers_of(config)]
    before = len(found.remarks)
    for entry in providers_of(config):
        with found.trying("provider", entry.place):
            providers.append(_provider(entry, files, found))
    written = config.at("prompts")
    if isinstance(written.value, dict):  # each prompt with its label
        written = written._replace(value=list(written.value))
    for entry in written.each():
        with found.trying("prompt", entry.place):
            texts += (read := list(_prompts(entry.value, files)))
            prompts += [entry._replace(value=_parsed(each)) for each in read]

    lost = [each for each in found.remarks[before:] if each.kind == "not_imported"]
    is_complete = bool(prompts) and not lost
    if len(providers) * len(prompts) > _MOST_RELEASES:
        fix = f"they make over {_MOST_RELEASES} releases; keep those that you want to gate"
        found.remark("not_imported", "provider", fix, config.place)
        providers = []
    prompts = prompts or [config._replace(value=None)]
    for provider, (position, prompt) in product(providers, enumerate(prompts, 1)):
        name = slug(provider.name) + (f"-prompt-{position}" if len(prompts) > 1 else "")
        name += f"-{len(found.releases) + 1}" if name in found.releases else ""
        with found.trying("prompt", prompt.place):
            found.releases[name] = provider.release(prompt.value)
    inside_braces = " ".join(re.findall(r"\{[{%][^{}]*", quoted(texts)))
    return Sent(frozenset(re.findall(r"\w+", inside_braces)), is_complete)


def _provider(entry: Entry, files: Files, found: Found) -> _Provider:
    fields = entry.value if isinstance(entry.value, dict) else {"id": entry.value}
    if "id" not in fields and len(fields) == 1:  # the id is the key
        [(name, rest)] = fields.items()
        fields = (rest if isinstance(rest, dict) else {}) | {"id": name}
    settings = fields["config"] if isinstance(fields.get("config"), dict) else {}
    if re.fullmatch(r"https?(://.+)?", str(fields.get("id"))):
        return _http(fields, settings, entry.place, found)
    known = _PROVIDER.fullmatch(str(fields.get("id")))
    if not known:
        # Only its start: a URL or a command may hold a credential.
        kind = re.findall(r"(?:openai:)?[\w-]*", str(fields.get("id")))[0]
        raise CannotImport(f"'{kind}' is not a chat completions endpoint; {_BY_HAND}")
    release: dict[str, Any] = {"kind": "openai", "model": known[2]} | _SERVERS.get(known[1], {})
    for key, value in settings.items():
        with found.trying(f"provider config.{key}", entry.place):
            if key not in _SETTINGS and key not in _PARAMS:
                raise CannotImport("the suggested release is without it")
            value = files.expected(value) if is_file(value) else value
            if re.search(r"\{\{|file://|null\b", json.dumps(value)):
                raise CannotImport("it is not a plain value; write it into the release")
            holder = release if key in _SETTINGS else release.setdefault("params", {})
            holder[_SETTINGS.get(key, key)] = value

    return _Provider(known[2], lambda prompt: release | _messages(prompt))


def _http(fields: dict[str, Any], settings: dict[str, Any], place: str, found: Found) -> _Provider:
    try:
        provider = HttpProvider(fields["id"], settings, partial(found.remark, place=place))
        provider.release(None)  # raises now if the provider's own template is bad
    except CannotImport as why:
        raise CannotImport(f"{why}; {_BY_HAND}") from None
    return _Provider(str(fields.get("label") or provider.host), provider.release)


def _prompts(value: Any, files: Files) -> Iterator[Any]:
    if isinstance(value, dict):
        value = value.get("raw") or value.get("id")
    if not isinstance(value, str):
        raise CannotImport(f"it is neither text nor a file; {_BY_HAND}")
    if not re.fullmatch(r"\w+://.+|[^\s{]+\.(txt|md|j2|json|ya?ml|py|js)(:\w+)?", value):
        yield value
        return
    for path in files.matching(value):
        if path.suffix in DATA_SUFFIXES:
            yield files.data(path).value
        elif path.suffix == ".txt":
            yield from filter(None, map(str.strip, re.split(r"(?m)^---\s*$", files.text(path))))
        elif path.suffix in (".md", ".j2"):
            yield files.text(path)
        else:
            raise CannotImport(f"no prompt is read from a {path.suffix} file; {_BY_HAND}")


def _parsed(prompt: Any) -> Any:
    if isinstance(prompt, str) and prompt.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(prompt)
    return prompt


def _messages(prompt: Any) -> dict[str, str]:
    match prompt:
        case None:
            return {}
        case str(user) | [{"role": "user", "content": str(user)}]:
            return {"prompt": _template(user)}
        case [{"role": "system", "content": str(system)}, {"role": "user", "content": str(user)}]:
            if _template(system) == system:
                return {"system": system, "prompt": _template(user)}
    raise CannotImport(f"a release has one fixed system message and one user message; {_BY_HAND}")


def _template(prompt: str) -> str:
    return fill(prompt, lambda name: f"{{{{input.{name}}}}}")
