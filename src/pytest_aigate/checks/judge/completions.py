"""Reads a judge's reply as a release's is read, and looks for the signs of its server's limits.

A server may limit the size of a schema, of a prompt, and of a request that holds many texts.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sized
from itertools import accumulate, islice
from typing import Any, NamedTuple

from pytest_aigate.records.reply import Reply, Usage
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.replies import chat
from pytest_aigate.replies.reading import read_reply
from pytest_aigate.replies.values import UnreadableReply
from pytest_aigate.util.errors import CallError, EvaluatorError
from pytest_aigate.util.text import clip


class JudgeRefused(EvaluatorError):
    """The judge, or its provider's filter, would not look at the text."""

    def __init__(self, message: str) -> None:
        # Running the release again until the judge accepts an answer would hide the worst answers.
        super().__init__(message, retryable=False)


class Completion(NamedTuple):
    reply: Reply
    failure: CallError | None = None
    """Why it is no answer. It has been paid for all the same."""

    @classmethod
    def read(cls, returned: object) -> Completion:
        try:
            return cls(read_reply(returned, as_written=True))
        except CallError as error:
            return cls(error.partial_reply or Reply(), error)
        except UnreadableReply as stop:  # its own advice is for a release
            fix = "return the model's text, or the JSON as a dict"
            message = f"a judge or a simulator returned what no reader knows; {fix}"
            raise RunStopped(stop.reason, message, stop.detail) from None

    def text(self, table: str) -> str:
        """Raises ValueError where asking again may help, and EvaluatorError where it cannot."""
        reply = self.reply
        if reply.refused:
            why = clip(reply.output or "content filter", 200)
            raise JudgeRefused(f"it refused to answer ({why})")
        if reply.is_cut_off:
            raise EvaluatorError(
                "its reply was cut off at the token limit; raise max_completion_tokens or "
                f"max_tokens in [{table}] params, or the server's context size",
                retryable=False,
            )
        if self.failure:
            raise ValueError(self.failure)
        if text := reply.output.strip():
            return text
        raise ValueError(f"it sent {'reasoning but ' if reply.reasoning else ''}no content")


def usage_and_model(response: dict[str, Any]) -> tuple[Usage | None, str | None]:
    try:
        usage = Usage.model_validate(chat.read_usage(response))
    except (ValueError, AttributeError):
        usage = None
    served = response.get("model")
    return usage, served if isinstance(served, str) else None


_NAMES_THE_FORMAT = "response[_ ]format|output_config|structured output|schema|grammar"
_PROPERTIES_THAT_ANY_SERVER_TAKES = 20

_SMALLEST_WINDOW = 500
_USUAL_WINDOWS = frozenset(2**power + off for power in range(9, 21) for off in (-1, 0, 1, 2))
_MOST_CHARACTERS_A_TOKEN = 5
# No tokenizer puts much more than one of these into a token: a word, three digits, or three
# characters of a script that has no spaces.
_AT_LEAST_A_TOKEN = r"[A-Za-z\u00c0-\u052f]{1,20}|\d{1,3}|[^\s\x00-\x7f]{3}"
_FEWEST_TOKENS_A_WORD = 0.8


def property_count(shape: object) -> int:
    """The size of a question's schema, as servers limit it."""
    return len(shape) + sum(map(property_count, shape.values())) if isinstance(shape, dict) else 0


def may_refuse_the_schema(error: CallError, properties: int) -> bool:
    """Whether to ask again with no schema. Gemini calls a large one just an "invalid argument"."""
    is_named = re.search(_NAMES_THE_FORMAT, error.body.lower()) is not None
    is_large = properties > _PROPERTIES_THAT_ANY_SERVER_TAKES
    return error.status in (400, 422) and (is_named or is_large)


def count_that_fits(items: Iterable[Sized], most: int, room: int) -> int:
    """How many of the first items go in one request. One that is too long goes alone."""
    lengths_so_far = accumulate(map(len, islice(items, most)))
    return max(sum(length <= room for length in lengths_so_far), 1)


def require_read_whole(usage: Usage | None, prompt: str) -> None:
    """Raise an evaluator error if the token count shows that the judge read only part of the
    prompt.

    Ollama cuts a prompt down to its context size and still answers with status 200. A count below
    every real context size is a server's placeholder, and is ignored.
    """
    # Gateways to Anthropic may count the cached part of a prompt apart from the rest.
    usage = usage or Usage()
    tokens = sum(filter(None, (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens)))
    if tokens < _SMALLEST_WINDOW:
        return
    is_long = len(prompt) > _MOST_CHARACTERS_A_TOKEN * tokens
    fills_a_window = is_long and usage.input_tokens in _USUAL_WINDOWS
    words = len(re.findall(_AT_LEAST_A_TOKEN, prompt))
    if fills_a_window or tokens < _FEWEST_TOKENS_A_WORD * words:
        raise EvaluatorError(
            f"it read only {tokens:,} tokens of {len(prompt):,} characters; "
            "raise the server's context size",
            retryable=False,
        )
