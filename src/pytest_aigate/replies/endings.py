"""Why a model stopped writing. Every reader of a reply, a stream, a span or a verdict asks here.

Only the endings that are known to be good are listed. Providers keep adding others, such as
`pause_turn` and `insufficient_system_resource`, and what comes with those is a fragment. A fragment
holds nothing forbidden, so it would pass.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from pytest_aigate.replies.values import Json, as_object, either_case, objects
from pytest_aigate.util.text import clip

Ending = Literal["unstated", "finished", "asked_for_tools", "token_limit", "blocked", "unfinished"]

# The digits are Gemini's reasons where they come as the numbers of its enum.
_WORDS: dict[Ending, str] = {
    "unstated": "none null unknown unspecified 0",
    "finished": "stop end_turn stop_sequence eos eos_token complete completed finish normal 1",
    "asked_for_tools": "tool_calls tool_call tool_use function_call",
    "token_limit": (
        "length max_tokens max_output_tokens model_length model_context_window_exceeded 2"
    ),
}
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words.split()}
_BLOCKED = (
    *("content_filter", "refusal", "safety", "guardrail", "recitation", "spii", "sensitive"),
    *("blocklist", "prohibited_content", "model_armor", "error_toxic"),
    *("image_safety", "image_prohibited", "image_recitation"),
)
"""A filter's word may be followed by a detail, as in `content_filter: PROHIBITED_CONTENT`."""


def ending_of(finish_reason: object) -> Ending:
    return _ending_of(str(finish_reason or "")[:100])


@lru_cache(maxsize=256)
def _ending_of(finish_reason: str) -> Ending:
    word = finish_reason.strip().lower().replace("-", "_")
    word = re.sub(r"^(?:finish_?reason[._]?)+", "", word)  # the name of an enum
    word = re.sub(r"^([a-z_]+?)\1+$", r"\1", word)  # LangChain joins two chunks' into `stopstop`
    if word.startswith(_BLOCKED):
        return "blocked"
    return _ENDINGS.get(word, "unfinished") if word else "unstated"


def why_unfinished(finish_reason: object) -> str | None:
    """The failure of a reply that ended so, if it is one."""
    if ending_of(finish_reason) != "unfinished":
        return None
    return f"the model did not finish its answer (finish_reason: {clip(str(finish_reason), 100)})"


def ending_of_item(item: Json) -> str | None:
    """A message of the Responses API says by itself that it is not the whole, final answer."""
    if item.get("status") == "incomplete":
        return "incomplete"
    return "commentary" if item.get("phase") == "commentary" else None


def last_finish_reason(events: list[Any]) -> object:
    """From a provider's response or stream that a `reply` mapping reads, in place of a reader."""
    reasons = []
    for event in objects(events):
        response = as_object(event.get("response")) or event
        if response.get("object") == "response" and response.get("status") == "incomplete":
            reason = as_object(response.get("incomplete_details")).get("reason")
            reasons.append(reason or "incomplete")
        reasons += [either_case(holder, "stop_reason") for holder in (event, event.get("delta"))]
        reasons += [either_case(choice, "finish_reason") for choice in _first_choices([event])]
    return next(filter(None, reversed(reasons)), None)


def stops_short(events: list[Any]) -> bool:
    """Whether the last answer in a chat or Gemini stream lacks the finish reason that is due."""
    is_open = False
    for choice in _first_choices(events):
        delta = as_object(choice.get("delta"))
        # Some servers follow the finish reason with a chunk that has only the role and the usage.
        says_something = any(value for key, value in delta.items() if key != "role")
        is_a_chat_piece = "finish_reason" in choice and says_something
        if either_case(choice, "finish_reason"):
            is_open = False
        elif is_a_chat_piece or as_object(choice.get("content")).get("parts"):
            is_open = True
    return is_open


def _first_choices(events: list[Any]) -> Iterator[Json]:
    for event in objects(events):
        choices = objects(event.get("choices") or event.get("candidates"))
        yield from (choice for choice in choices if not choice.get("index"))
