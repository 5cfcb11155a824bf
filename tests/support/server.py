"""A loopback HTTP server that answers with a function."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: object = ""
    """Text or bytes as they are; anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG_UP = object()
"""Return this to close the connection without an answer."""


def completion(content, *, finish_reason="stop", model="test-model", tokens=(10, 5), **message):
    """An OpenAI chat completion."""
    message = {"role": "assistant", "content": content} | message
    return {
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        response = self.server.answer(request)
        if response is HANG_UP:
            self.close_connection = True
            return
        response = response if isinstance(response, Response) else Response(response)
        content, kind = response.body, "text/plain; charset=utf-8"
        if not isinstance(content, str | bytes):
            content, kind = json.dumps(content), "application/json"
        content = content.encode() if isinstance(content, str) else content
        self.send_response(response.status)
        headers = {"content-type": kind, "content-length": len(content)}
        for name, value in (headers | {k.lower(): v for k, v in response.headers.items()}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _respond

    def handle(self):
        with suppress(OSError):  # the client gave up
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests = answer, []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
