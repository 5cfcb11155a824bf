"""Tells when two requests to a model are the same, so that the reply to one may answer the other.

Only what cannot reach the model or change the outcome is left out. The order of a schema's
properties is not, nor is the timeout.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from pytest_aigate.util.text import map_texts

_LABELS = ("user", "metadata", "prompt_cache_key", "safety_identifier")
_PASSING_HEADERS = re.compile(
    r"user-agent|content-length|accept-encoding|cookie|baggage|x-goog-api-client"
    r"|x-(stainless|datadog|b3)-.*|.*trace.*|.*(request|correlation)-id|idempotency-key"
)
_CREDENTIALS = re.compile(r"authorization|(^|-)(key|token|secret|signature)$", re.IGNORECASE)


def without(patterns: Sequence[str], value: Any) -> Any:
    """A mark takes the place of each match, so that text which has gone still shows."""
    for pattern in patterns:
        value = map_texts(value, partial(re.sub, pattern, "\0"))
    return value


def key_of(request: Any, ignore: Sequence[str]) -> str:
    body = without(ignore, json.loads(request.content))
    body |= {name: without([r"(?s)\A.*"], body[name]) for name in _LABELS if name in body}
    headers = [pair for pair in request.headers.items() if not _PASSING_HEADERS.fullmatch(pair[0])]
    named = [
        (name, "" if _CREDENTIALS.search(name) else value)
        for name, value in (*sorted(headers), *request.url.params.multi_items())
    ]
    address = request.url.scheme, request.url.host, request.url.port, request.url.path
    parts = [address, named, request.extensions.get("timeout"), sorted(body.items())]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
