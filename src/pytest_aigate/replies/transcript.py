"""The common form that every reader produces, and how that becomes the reply to one turn."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from pytest_aigate.replies import usage as tokens
from pytest_aigate.replies.endings import ending_of, why_unfinished
from pytest_aigate.replies.values import Json, UnreadableReply, as_object, kind_of, objects, plain
from pytest_aigate.util.text import as_text

_UUID = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_TELLS_OF_A_FAILURE = re.compile(
    r'Error:|Traceback \(most recent|\s*\{\s*"error":\s*(?:"[^"]|\{\s*")'
)
_INNER_AGENT = (
    "a tool ran another agent, whose calls the result leaves out; set traces = true, or return "
    "all the calls as tool_calls, with the result under output"
)


@dataclass(slots=True)
class Message:
    role: str = "assistant"
    """`assistant`, `user`, or anything else for a message that is neither an answer nor a turn."""
    text: str = ""
    reasoning: str = ""
    reasoning_content: str | None = None
    refused: bool = False
    calls: list[Json] = field(default_factory=list)
    """In any shape that `ToolCall` takes, with an `id`."""
    results: list[tuple[object, Json]] = field(default_factory=list)
    """A call's id, and its `result` or `error`."""
    has_unread_calls: bool = False
    evidence: list[Json] | None = None
    is_request: bool = True
    """Whether this assistant message came from a call to a model."""
    usage: Json | None = None
    model: str | None = None
    provider: str | None = None
    finish: str | None = None
    """Why the model stopped, in the provider's word."""


@dataclass(slots=True)
class Transcript:
    messages: list[Message]
    fields: Json = field(default_factory=dict)
    """Reply keys that the reader found outside the messages. They take precedence."""
    shows_every_call: bool = True
    """False if this could be only the last message of a run that had called tools."""
    is_a_response: bool = False
    """Whether it is in the form in which a model's API answers, and no framework's result."""
    is_a_state: bool = False
    """Whether it came from the application's own mapping, where reply keys mean what ours do."""
    has_inner_agent: bool = False
    """Its usage shows calls to a model that it does not list, as when a tool runs another agent."""
    failure: object = None
    """The error that it reports in place of an answer, or after a part of one."""


def tool_result(content: object, failed: object = False) -> Json:
    content = plain(content)
    if failed or (isinstance(content, str | dict) and _TELLS_OF_A_FAILURE.match(as_text(content))):
        return {"error": as_text(content) if content else "error"}
    return {"result": content}


def document(names: tuple[object, ...], text: object, score: object) -> Json:
    """The keys of `Evidence`. A UUID is the last choice of id, since no case could expect it."""
    given = (name for name in names if name not in (None, ""))
    chosen = min(given, key=lambda name: bool(re.fullmatch(_UUID, str(name))), default=None)
    return {"id": chosen, "text": text, "score": score}


def this_turn(messages: list[Message], asked: object) -> list[Message]:
    """The messages that follow the question, since they may repeat the history in `asked`.

    The question is not always the last user message: an agent, such as a critic, may add some.
    """
    questions = [each for each in objects(asked) if kind_of(each, "role") == "user"]
    users = [index for index, each in enumerate(messages) if each.role == "user"]
    if not users or not isinstance(asked, list):
        return messages
    said = _words(questions[-1].get("content")) if questions else ""
    in_its_place = users[len(questions) - 1] if 0 < len(questions) <= len(users) else None
    alike = [index for index in users if messages[index].text == said]
    if in_its_place is not None and said in messages[in_its_place].text:
        start = in_its_place
    elif alike:
        start = alike[-1]
    elif any(each.role == "assistant" for each in messages[: users[0]]):
        start = -1  # it gave only its new messages
    else:
        start = users[-1] if in_its_place is None else in_its_place
    return messages[start + 1 :]


def _words(content: Any) -> str:
    if isinstance(content, list):
        return "".join(kind_of(part, "text") for part in content)
    return as_text(content)


def reply_fields(transcript: Transcript, asked: object) -> tuple[Json, object]:
    """The reply keys of this turn, and the failure that makes them no answer, if there is one."""
    messages = this_turn(transcript.messages, asked)
    spoken = [each for each in messages if each.role == "assistant"]
    requests = [each for each in spoken if each.is_request]
    texts = [each for each in spoken if each.text]
    calls = _calls_with_results(messages)
    has_unread_calls = any(each.has_unread_calls for each in messages)
    if has_unread_calls and not texts:
        raise UnreadableReply("holds only tool calls, in a form that no reader knows")
    may_lack_a_call = has_unread_calls or _tells_of_more(calls, messages, transcript.messages)
    is_reported = (calls or transcript.shows_every_call) and not may_lack_a_call
    retrieved = [each.evidence for each in messages if each.evidence is not None]
    finish = _finish_reason(spoken, requests)
    refused = ending_of(finish) == "blocked" or bool(texts and texts[-1].refused)
    fields: Json = {
        "output": texts[-1].text if texts else "",
        "earlier_outputs": [each.text for each in texts[:-1]] or None,
        "reasoning": "\n\n".join([each.reasoning for each in spoken if each.reasoning]) or None,
        "refused": refused or None,
        "tool_calls": calls if is_reported else None,  # an empty list would let `forbidden` pass
        "evidence": [found for each in retrieved for found in each] if retrieved else None,
        "usage": _usage(requests),
        "model_turns": len(requests) or 1,
    }
    if ending_of(finish) == "token_limit":
        fields["is_cut_off"] = True
    if spoken and spoken[-1].reasoning_content is not None:
        fields["reasoning_content"] = spoken[-1].reasoning_content
    if transcript.is_a_response and len(requests) <= 1:
        fields["is_one_response"] = True
    if transcript.has_inner_agent:
        fields["traced"] = {"gaps": {"every_call": _INNER_AGENT}}
    if models := [each.model for each in requests if each.model]:
        fields["manifest"] = {"resolved_model": models[-1]}
    failure = transcript.failure or why_unfinished(finish)
    if ending_of(finish) == "token_limit" and not _answers(spoken, requests):
        came_back = "reasoning but no content" if fields["reasoning"] else "no content"
        lost = f"the model sent {came_back} (finish_reason: {finish}); raise the token limit"
        failure = failure or lost
    return fields | transcript.fields, failure


def _finish_reason(spoken: list[Message], requests: list[Message]) -> str:
    """That of the last call to the model, or else what the last thing said tells of itself."""
    of_the_call = requests[-1].finish if requests else None
    said = [message for message in spoken if message.text or message.calls]
    of_the_item = said[-1].finish if said and not said[-1].is_request else None
    return str(of_the_call or of_the_item or "").lower()


def _tells_of_more(calls: list[Json], this_turn: list[Message], every_turn: list[Message]) -> bool:
    """Whether a finish reason, a result or a nameless piece shows that a call is lacking."""
    if sum(ending_of(each.finish) == "asked_for_tools" for each in this_turn) > len(calls):
        return True
    if any((as_object(call.get("function")) | call).get("name") == "" for call in calls):
        return True
    answered = {call_id for message in this_turn for call_id, _ in message.results}
    if not answered:
        return False
    asked = {call.get("id") for message in every_turn for call in message.calls}
    # Some libraries give ids only to the calls, or only to the results.
    return len(answered - asked) > sum(call.get("id") not in answered for call in calls)


def _answers(spoken: list[Message], requests: list[Message]) -> bool:
    """Whether the last call to the model gave anything. What an earlier one said is no answer."""
    before = requests[-2] if len(requests) > 1 else None
    start = next((index + 1 for index, each in enumerate(spoken) if each is before), 0)
    return any(each.text.strip() or each.calls for each in spoken[start:])


def _calls_with_results(messages: list[Message]) -> list[Json]:
    calls: list[Json] = []
    unanswered: defaultdict[object, deque[Json]] = defaultdict(deque)  # ids can repeat
    for message in messages:
        made = [dict(call) for call in message.calls]
        for call in made:  # a result belongs to the latest message that used its id
            unanswered.pop(call.get("id"), None)
        for call in made:
            unanswered[call.get("id")].append(call)
        calls += made
        for call_id, outcome in message.results:
            if waiting := unanswered[call_id]:
                waiting.popleft().update(outcome)
    return calls


def _usage(requests: list[Message]) -> Json | None:
    """The total usage. None unless every call has one, or a cost rule would see too little."""
    counted = [each.usage | {"provider": each.provider} for each in requests if each.usage]
    if not counted or len(counted) < len(requests):
        return None
    if len(counted) == 1:
        return counted[0]
    models = [{"model": each.model} for each in requests]
    return tokens.total([usage | model for usage, model in zip(counted, models, strict=True)])
