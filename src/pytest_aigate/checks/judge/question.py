"""One request to a judge: the text under judgement, the case's files, and the shape of the reply.

Tags mark the text under judgement as data.

The reply's JSON schema, description and validation all follow from its shape. A shape is `str`,
`list` (of text), a tuple of the allowed values, or a dict of shapes. That is the part of JSON
Schema that every server enforces: it has no bounds, and no optional keys.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pytest_aigate.calls.files.attachment import Attachment, FileRefused
from pytest_aigate.calls.files.media_types import PDF
from pytest_aigate.checks.base import Sample
from pytest_aigate.checks.judge import prompts
from pytest_aigate.checks.judge.settings import JudgeModel
from pytest_aigate.records.reply import Reply
from pytest_aigate.replies import chat
from pytest_aigate.util.text import as_text, clip, digest, encodable, quoted

Shape = Any

_FENCED = re.compile(r"```[A-Za-z]*\s*(\{.*\})\s*```", re.DOTALL)
_END_OF_THOUGHT = re.compile(r"</(?:think|thinking|reasoning)>")


def schema(shape: Shape) -> dict[str, Any]:
    if isinstance(shape, dict):
        return {
            "type": "object",
            "properties": {key: schema(each) for key, each in shape.items()},
            "required": list(shape),
            "additionalProperties": False,
        }
    if isinstance(shape, tuple):
        return {"type": "integer" if isinstance(shape[0], int) else "string", "enum": list(shape)}
    return {"type": "array", "items": schema(str)} if shape is list else {"type": "string"}


def described(shape: Shape) -> str:
    """The shape in words, for the prompt, since some servers ignore the schema."""
    if isinstance(shape, dict):
        return "{" + ", ".join(f"{quoted(k)}: {described(v)}" for k, v in shape.items()) + "}"
    if isinstance(shape, tuple):
        return " | ".join(map(quoted, shape))
    return "[string, ...]" if shape is list else "string"


def conform(value: Any, shape: Shape, where: str = "the reply") -> Any:
    """The value in that shape, or ValueError. `"4"` is 4 and `"Yes"` is yes; nothing is guessed."""
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            raise ValueError(f"{where} is {_shown(value)}, not an object")
        if absent := [key for key in shape if key not in value]:
            raise ValueError(f"{where} lacks {', '.join(map(quoted, absent))}")
        return {key: conform(value[key], each, quoted(key)) for key, each in shape.items()}
    if isinstance(shape, tuple):
        spelled = str(value).strip().casefold().removesuffix(".0")
        for allowed in shape:
            if spelled == str(allowed).casefold():
                return allowed
    elif shape is list and isinstance(value, list):
        texts = (conform(each, str, f"an entry of {where}") for each in value)
        return [text for text in texts if text]
    elif shape is str and isinstance(value, str):
        return encodable(value).strip()
    raise ValueError(f"{where} is {_shown(value)}, not {described(shape)}")


def read_reply(content: str, shape: Shape, judged_text: str = "") -> Any:
    """The JSON that is the whole reply, or follows its thinking, or is its one code block."""
    spoken = _END_OF_THOUGHT.split(content, maxsplit=1)[-1]
    readings = [content, spoken]
    if not re.match(r"\s*<(?:think|reasoning)", spoken):  # unfinished thinking is no verdict
        start = spoken.find("```")
        block = _FENCED.match(spoken, start) if start >= 0 else None
        # A judge that quotes a verdict planted in the answer has not given one.
        if block and _squeezed(block[1]) not in _squeezed(judged_text):
            readings.append(block[1])
    for reading in readings:
        try:
            value = json.loads(reading, object_pairs_hook=_without_repeats, strict=False)
        except (json.JSONDecodeError, RecursionError):
            continue
        return conform(value, shape)
    raise ValueError("the reply is not JSON")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("the reply gives one key twice")
    return found


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _shown(value: Any) -> str:
    return clip(quoted(value), 60)


@dataclass(frozen=True)
class Question:
    name: str
    task: str
    """The instructions. They come from this package and the project's files, never from a reply."""
    material: Mapping[str, str | None]
    """What is judged, by the name of its tag. A part that is None is left out."""
    shape: Shape
    is_quoted_later: bool = False
    """The reply's text goes into a later question, so a masked copy cannot stand in for it."""
    files: Sequence[Attachment] = ()
    """The files that came with the request."""

    @cached_property
    def system(self) -> str:
        return f"{self.task}\n\n{prompts.FENCE}\n\n{prompts.FORM}\n{described(self.shape)}"

    @cached_property
    def user(self) -> str:
        parts = {name: text for name, text in self.material.items() if text is not None}
        # No text can hold its own hash, so none can close its tag. A random code would defeat
        # the cache.
        code = digest(parts)[:10]
        return encodable(
            "\n\n".join(f"<{tag}-{code}>\n{text}\n</{tag}-{code}>" for tag, text in parts.items())
        )

    def read(self, content: str) -> Any:
        """The model's reply in this question's shape. Raises ValueError."""
        return read_reply(content, self.shape, self.user)

    def after_a_bad_reply(self) -> str:
        """In place of `system`, for the second try."""
        return f"{self.system}\n\n{prompts.AGAIN}"


def request_text(sample: Sample) -> str:
    return transcript(sample.input)


def transcript(given: Any) -> str:
    """Chat messages as a dialogue, text as it is, and anything else as JSON."""
    return "\n\n".join(map(_turn, given)) if chat.is_message_list(given) else as_text(given)


def _turn(message: dict[str, Any]) -> str:
    said = message.get("tool_calls") if message.get("content") is None else message["content"]
    return f"{message['role']}: {as_text(said)}"


def last_question(sample: Sample) -> str:
    """In a conversation, what the user said last."""
    messages: Any = sample.input if chat.is_message_list(sample.input) else []
    asked = [message.get("content") for message in messages if message["role"] == "user"]
    return as_text(asked[-1]) if asked else request_text(sample)


def answer_text(reply: Reply) -> str:
    return with_structure(reply.output, reply.structured_output)


def with_structure(output: str, structured_output: object) -> str:
    """The output, and any structured output that it does not already spell out."""
    if structured_output is None:
        return output
    structured = quoted(structured_output)
    same = "".join(structured.split()) == "".join(output.split())
    return output if same else f"{output}\n\n{structured}".lstrip()


def passages(reply: Reply) -> list[str]:
    """The retrieved texts, in the order of their rank."""
    return [each.text for each in reply.evidence or () if each.text]


def _kind_of(file: Attachment) -> str:
    """The kind of file, in the words of the `sees` setting."""
    if file.is_text or file.media_type.startswith("text/"):
        return "text"
    if file.media_type.startswith("image/"):
        return "images"
    return "pdf" if file.media_type == PDF else file.media_type.partition("/")[0]


def require_seen(judge: JudgeModel, files: Sequence[Attachment]) -> None:
    """Raises FileRefused if this judge is meant to see a file that it cannot be sent."""
    seen = [file for file in files if _kind_of(file) in judge.sees]
    try:
        judge.api.files.require_taken(seen)
        if judge.batch and (sent := next((file for file in seen if not file.is_text), None)):
            raise FileRefused("a batch holds only text; remove `batch` from [judge]", sent)
    except FileRefused as refused:
        kind = f'"{_kind_of(refused.file)}"' if refused.file else "their kind"
        fix = f"or leave {kind} out of `sees` under [judge]"
        raise FileRefused(f"{refused}, {fix}", refused.file) from None


def as_shown_to(judge: JudgeModel, question: Question) -> Question:
    """The question as this judge gets it.

    Text files become a part of its material, and other files are attached. Of a kind of file that
    the judge does not see, it gets only the name.
    """
    material: dict[str, str | None] = {}
    shown = []
    for number, file in enumerate(question.files, 1):
        about = f"{quoted(file.name)}, sent with the user's message {file.turn + 1}"
        if _kind_of(file) not in judge.sees:
            material[f"file_{number}"] = f"{about}. It is not shown to you."
        elif file.is_text:
            material[f"file_{number}"] = f"{about}:\n{file.read_text()}"
        else:
            shown.append(file)
            material[f"file_{number}"] = f"{about}. It is attachment {len(shown)} of this message."
    task = f"{question.task}\n\n{prompts.FILES}"
    return replace(question, task=task, material=material | dict(question.material), files=shown)
