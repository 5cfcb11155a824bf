"""What each model API takes, and the content part in which it takes it.

The forms follow the types of the providers' SDKs, and the limits their guides to images and files.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_aigate.calls.files import media_types
from pytest_aigate.calls.files.attachment import Attachment, FileRefused
from pytest_aigate.calls.files.media_types import IMAGES, MP3, NAMES, OFFICE_FILES, PDF, WAV
from pytest_aigate.util.text import quoted

Part = dict[str, Any]

_MB = 2**20


def _data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{file.marker()}"


def _named_text(file: Attachment) -> str:
    """A text file as text, since every compatible server reads that, and few read a file."""
    return f"<file name={quoted(file.name)}>\n{file.read_text()}\n</file>"


def _chat_part(file: Attachment) -> Part:
    if file.is_text:
        return {"type": "text", "text": _named_text(file)}
    if file.media_type in IMAGES:
        return {"type": "image_url", "image_url": {"url": _data_url(file)}}
    if file.media_type == PDF:
        return {"type": "file", "file": {"filename": file.name, "file_data": _data_url(file)}}
    audio = {"data": file.marker(), "format": "wav" if file.media_type == WAV else "mp3"}
    return {"type": "input_audio", "input_audio": audio}


def _responses_part(file: Attachment) -> Part:
    if file.is_text:
        return {"type": "input_text", "text": _named_text(file)}
    if file.media_type in IMAGES:
        return {"type": "input_image", "image_url": _data_url(file), "detail": "auto"}
    return {"type": "input_file", "filename": file.name, "file_data": _data_url(file)}


def _anthropic_part(file: Attachment) -> Part:
    source = {"type": "base64", "media_type": file.media_type, "data": file.marker()}
    if file.media_type in IMAGES:
        return {"type": "image", "source": source}
    if file.is_text:
        source = {"type": "text", "media_type": "text/plain", "data": file.read_text()}
    return {"type": "document", "source": source, "title": file.name}


@dataclass(frozen=True)
class ModelApi:
    name: str
    part: Callable[[Attachment], Part]
    """The content part for a file that it takes. The file's marker stands for its base64 data."""
    media_types: tuple[str, ...]
    """What it takes besides text."""
    most_images: int
    most_request_mb: int
    """The limit on a request's base64 data. `most_image_mb` counts base64 data too."""
    most_image_mb: int | None = None
    most_pixels_a_side: int | None = None
    most_document_mb: int | None = None
    """The limit on all documents of a request together, by their size on disk."""

    def require_taken(self, files: Sequence[Attachment]) -> None:
        """Raises FileRefused if one request cannot hold these files."""
        for file in files:
            if why := self._why_not(file):
                raise FileRefused(why, file)
        images = sum(file.media_type in IMAGES for file in files)
        sent = sum(file.size if file.is_text else file.base64_size for file in files)
        documents = sum(file.size for file in files if file.media_type in (PDF, *OFFICE_FILES))
        if images > self.most_images:
            why = f"{images} images, and {self.name} takes {self.most_images}"
        elif sent > self.most_request_mb * _MB:
            why = f"{sent / _MB:.1f} MB once encoded, and {self.name} takes {self.most_request_mb}"
        elif (most := self.most_document_mb) and documents > most * _MB:
            why = f"{documents / _MB:.1f} MB of documents, and {self.name} takes {most}"
        else:
            return
        raise FileRefused(f"one request would hold {why}; send fewer or smaller files")

    def _why_not(self, file: Attachment) -> str | None:
        kind = file.media_type
        if file.is_text:
            return None
        if kind.startswith("text/"):
            return f"it is not UTF-8, which {self.name} needs; save it as UTF-8"
        if kind not in self.media_types:
            taken = ", ".join(NAMES[each] for each in self.media_types)
            return f"{self.name} cannot take {kind}; convert it to one of {taken} or UTF-8 text"
        if media_types.is_media(kind) and not file.is_recognised:
            return f"its content is not {NAMES[kind]}, whatever its name says; save it again"
        if kind in IMAGES and (most := self.most_image_mb) and file.base64_size > most * _MB:
            return (
                f"it is too large at {file.size / _MB:.1f} MB, since {self.name} takes images of "
                f"up to {most * 0.75:g} MB; shrink it"
            )
        side = self.most_pixels_a_side
        if side and kind in IMAGES and (pixels := file.pixels) and max(pixels) > side:
            width, height = pixels
            return (
                f"it is too large at {width} by {height} pixels, since {self.name} takes up to "
                f"{side} on a side; shrink it"
            )
        return None


CHAT = ModelApi(
    "the Chat Completions API",
    _chat_part,
    (*IMAGES, PDF, WAV, MP3),
    most_images=1500,
    most_request_mb=512,
    most_document_mb=50,
)
RESPONSES = replace(
    CHAT, name="the Responses API", part=_responses_part, media_types=(*IMAGES, PDF, *OFFICE_FILES)
)
ANTHROPIC = ModelApi(
    "Anthropic's API",
    _anthropic_part,
    (*IMAGES, PDF),
    most_images=600,
    most_request_mb=32,
    most_image_mb=10,
    most_pixels_a_side=8000,
)
