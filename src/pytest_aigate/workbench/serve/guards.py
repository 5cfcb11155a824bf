"""Who may talk to the service, and how a request is refused.

A run spends money, and a release can be a command.
"""

import base64
import hmac
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pytest_aigate.reports import html
from pytest_aigate.reports.html import tag
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.workbench.child_pytest import TOKEN_VARIABLE
from pytest_aigate.workbench.serve.schemas import Problem, Refusal

HEALTH_PATH = "/healthz"
MAX_BODY_BYTES = 32 * 1024
_TOKEN = re.compile(r"[!-~]{16,}")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_HEADERS_BY_STATUS = {401: {"www-authenticate": 'Basic realm="aigate"'}, 429: {"retry-after": "30"}}
# Without the token a browser could not fetch a style sheet, so the page carries its own.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_TITLES = {401: "Sign in to aigate", 403: "Not allowed", 404: "Not found"}
_HOW_TO_SIGN_IN = (
    "The token was missing or wrong. When the browser asks, give any name, and the service's "
    "token as the password. Whoever runs the service has the token."
)


def _address(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(name)
    return None


def is_loopback(name: str) -> bool:
    """Names are never looked up: whoever owns one can point it anywhere."""
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _name_in(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority.lower())
    return found[1] or found[2] if found else ""


@dataclass(frozen=True)
class Access:
    host: str
    """The address to listen on."""
    token: str | None = None
    names: Collection[str] = ()
    """What else the Host header may say."""

    def __post_init__(self) -> None:
        make = "`openssl rand -hex 24` makes one"
        for name in self.names:
            if not _name_in(name):
                raise ConfigError(f"--allow-host: '{name}': write a name, such as gate.example.com")
        if self.token and not _TOKEN.fullmatch(self.token):
            raise ConfigError(f"{TOKEN_VARIABLE} needs 16 or more characters, no spaces; {make}")
        if not self.token and (self.names or not is_loopback(self.host)):
            option = "--allow-host" if is_loopback(self.host) else f"--host {self.host}"
            raise ConfigError(
                f"{option} lets other machines start runs, so it needs a token "
                f"in the environment variable {TOKEN_VARIABLE}; {make}"
            )

    def check(self, method: str, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        names = {_name_in(each) for each in self.names}
        if not self._answers_to(_name_in(host), names):
            raise Refusal(403, "this Host is not the service's; name it with --allow-host")
        if (origin := headers.get("origin")) is not None:
            # A proxy may have rewritten Host, but leaves Origin as the browser sent it.
            authority = origin.lower().partition("://")[2]
            if authority != host and authority not in {each.lower() for each in self.names}:
                raise Refusal(403, "another site's page may not use this service")
        follows_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_a_link:
            raise Refusal(403, "another site's page may not use this service")
        if self.token and not hmac.compare_digest(_given_token(headers), self.token.encode()):
            raise Refusal(401, "send the token as `Authorization: Bearer`, or as the password")

    def _answers_to(self, name: str, names: Collection[str]) -> bool:
        if is_loopback(name) or name in names:
            return True
        # DNS rebinding needs a name, so any address will do where the service has several.
        return not is_loopback(self.host) and bool(name and (name == self.host or _address(name)))


def _given_token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":  # what a browser sends after asking; any user's name will do
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode() if scheme.lower() == "bearer" else b""


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:  # FastAPI would turn any other exception into a 400
                raise HTTPException(413, f"the body is over {MAX_BODY_BYTES // 1024} KiB")
            return message

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self.app
        if scope["type"] == "http" and scope["path"] != HEALTH_PATH:
            headers = Headers(scope=scope)
            try:
                self.access.check(scope["method"], headers)
            except Refusal as refusal:
                app = refusal_response(refusal, headers)
        await app(scope, receive_limited, send_guarded)


def refusal_response(refusal: Refusal, request_headers: Headers) -> Response:
    """JSON for a program, and a page for a person."""
    headers = _HEADERS_BY_STATUS.get(refusal.status, {})
    if request_headers.get("accept", "").startswith("text/html"):
        policy = {"content-security-policy": _POLICY}
        return HTMLResponse(_page(refusal), refusal.status, headers | policy)
    problem = Problem(detail=str(refusal), run_id=refusal.run_id)
    return JSONResponse(problem.model_dump(), refusal.status, headers)


def _page(refusal: Refusal) -> str:
    title, detail = _TITLES.get(refusal.status, "This cannot be shown"), str(refusal)
    detail, link = detail[:1].upper() + detail[1:], tag("a", "Go to the runs", href="/")
    if refusal.status == 401:
        detail, link = _HOW_TO_SIGN_IN, tag("a", "Try again", href="")
    said = tag("p", "" if detail.lower() == title.lower() else detail)
    card = tag("main.card.padded.blocks", tag("h1", title), said, tag("p", link))
    style = html.assets("theme.css", "styles/page.css")
    return f"{html.opening(title, style)}{html.banner()}{card}</body></html>"
