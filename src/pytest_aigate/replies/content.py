"""Reads a message's content: text, or the typed parts that providers and frameworks share.

The messages in a reply and those in a span are both read here.
"""

import re
from typing import Any

from pytest_aigate.records.reply import Reply
from pytest_aigate.replies.transcript import Message, tool_result
from pytest_aigate.replies.values import Json, as_object, first_given, kind_of, objects, plain
from pytest_aigate.util.text import as_text

_ABOUT_A_TOOL = re.compile("tool|function|_call", re.I)
_ABOUT_REASONING = re.compile("reasoning|thinking|thought")
_A_RESULT = re.compile("(?:tool|function).*(?:response|result)")


def read_content(content: Any, role: str = "assistant") -> Message:
    if not isinstance(content, list):
        return Message(role, "" if content is None else as_text(plain(content)))
    message = Message(role)
    texts: list[Any] = [read_part(p, message) if isinstance(p, dict) else p for p in content]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("a part of the content is not text")
    message.text = "".join(texts)
    if role == "user" and (message.results or message.has_unread_calls):
        message.role = "tool"  # some providers send tool results as the user
    return message


def content_text(content: Any) -> str:
    """What a reader of the message is shown: no reasoning, and nothing about tools."""
    return content if isinstance(content, str) else read_content(content).text


def reasoning_text(part: Json) -> str:
    held = [part.get(key) for key in ("thinking", "reasoning", "text", "summary", "content")]
    pieces = [
        "\n\n".join(kind_of(inner, "text") for inner in each) if isinstance(each, list) else each
        for each in held
    ]
    return "\n\n".join(piece for piece in pieces if piece and isinstance(piece, str))


def read_part(part: Json, message: Message) -> object:
    """Adds to `message` whatever is not text, and returns the text."""
    kind = kind_of(part)
    if not kind:  # Gemini's and Bedrock's parts have one key, which is their kind
        key = next((key for key in part if part[key] and _ABOUT_A_TOOL.search(key)), "")
        kind, part = key.lower(), as_object(part.get(key)) or part
    if kind == "refusal":
        message.refused = True
        return part.get("refusal") or ""
    if _A_RESULT.search(kind):
        _read_result(part, message)
    elif _ABOUT_A_TOOL.search(kind) or "arguments" in part or part.keys() >= {"name", "input"}:
        read_call(part, message)
    elif _ABOUT_REASONING.search(kind) or part.get("thought") is True:
        message.reasoning += reasoning_text(part)
    else:
        return part.get("text") or (kind in ("text", "") and kind_of(part, "content")) or ""
    return ""


def read_call(call: Json, message: Message) -> None:
    """Anything without a name shows only that there was a call."""
    call = call | as_object(call.get("function"))
    if name := kind_of(call, "name") or kind_of(call, "toolName"):
        arguments = first_given(call, "arguments", "input", "args")
        message.calls.append({"id": _call_id(call), "name": name, "arguments": arguments})
    else:
        message.has_unread_calls = True


def _call_id(part: Json) -> object:
    keys = ("tool_use_id", "toolUseId", "tool_call_id", "toolCallId", "call_id", "id")
    return next(filter(None, (kind_of(part, key) for key in keys)), None)


def _blocks_text(content: object) -> str:
    try:
        return content_text(content)
    except ValueError:  # a tool may return any list
        return as_text(content)


def _read_result(part: Json, message: Message) -> None:
    content = first_given(part, "response", "result", "output", "content")
    is_flagged = part.get("is_error") or part.get("status") == "error"
    failed = is_flagged or kind_of(content).endswith("_error")
    found = [each for each in objects(content) if kind_of(each).endswith("search_result")]
    if found:
        documents = [
            {"id": each.get("url") or each.get("source"), "text": _blocks_text(each.get("content"))}
            for each in found
        ]
        message.evidence = [*(message.evidence or ()), *documents]
        content = [each["id"] for each in documents]
    elif "tool_use_id" in part and not as_object(content):
        content = _blocks_text(content)
    message.results.append((_call_id(part), tool_result(content, failed)))


_TAGS = "think|thinking|thought|reasoning|seed:think"
# After the tags come the marks of Mistral, Kimi, Cohere and OpenThoughts, and gpt-oss's channels.
_OPENING = (
    rf"<(?:{_TAGS})>|\[THINK]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
)
_CLOSING = (
    rf"</(?:{_TAGS})>|\[/THINK]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>"
    r"|<\|end\|>(?:<\|start\|>assistant)?(?:<\|channel\|>final<\|message\|>)?"
)
_STARTS_THINKING = re.compile(rf"\s*(?:{_OPENING})", re.I)
_BLOCK = rf"(?is)(?:{_OPENING})(?P<thought>.*?)(?:{_CLOSING}|\Z)"
# Some chat templates put the opening tag in the prompt, so only the closing one is seen. A tag
# after a space or a quote is taken to be prose that mentions it.
_ENDS_THINKING = r"(?<![ `\"'])</think>|</think>(?=\n)"


def set_reasoning_apart(reply: Reply) -> Reply:
    """Some models write their reasoning into their text, before the answer."""
    text = reply.output
    if not _STARTS_THINKING.match(text):
        may_be_thinking = "</" in text and reply.structured_output is None
        end = re.search(_ENDS_THINKING, text) if may_be_thinking else None
        if not end or "<think>" in text[: end.start()] or text.lstrip().startswith(("{", "```")):
            return reply
        text = f"<think>{text}"
    blocks = list(re.finditer(_BLOCK, text))
    thoughts = [reply.reasoning, *(block["thought"].strip() for block in blocks)]
    update = {
        "output": re.sub(_BLOCK, "", text).strip(),
        "reasoning": "\n\n".join(filter(None, thoughts)) or None,
        "inline_reasoning": "\n".join(block[0] for block in blocks),
    }
    return reply.model_copy(update=update)


_CALL_MARK = (
    r"<(?:\w+:)?(?:tool_call|function_call|tool_use|toolcall)s?>|\[TOOL_CALLS]|<function=|<invoke "
    r"|<[|｜](?:tool[_▁]call|python_tag|START_ACTION)[^<>]{0,30}>|\bto=functions\.|```tool_code"
)
_NAME_IN_A_MARK = (
    r"""(?:<function=|<invoke name=["']|\bto=functions\.|tool_call_begin\|>functions\."""
    r"""|tool▁sep｜>|(?:\[TOOL_CALLS]|<tool_call>)\s*)(\w[\w.-]*)"""
)
_NAME_FIELD = r"""["'](?:tool_)?name["']\s*:\s*["']([\w.-]+)["']"""
"""An argument called `name` matches too. That errs on the side of one call too many."""
_BARE_CALL = (
    r'(?m)^\[?\{\s*(?:"type":\s*"function",\s*)?"name":\s*"([\w.-]+)",'
    r'\s*"(?:arguments|parameters)":'
)


def calls_left_in(text: str) -> list[str] | None:
    """The tools that a model asked for in its text, because its server did not parse the request.

    None if there is a mark of such a request, and no name can be read after it.
    """
    names = re.findall(_BARE_CALL, text)
    if mark := re.search(_CALL_MARK, text, re.I):
        rest = text[mark.start() :]
        marked = re.findall(_NAME_IN_A_MARK, rest) + re.findall(_NAME_FIELD, rest)
        if not marked:
            return None
        names += marked
    return list(dict.fromkeys(names))
