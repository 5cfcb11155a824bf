"""Makes the page's thumbnails from the project's own files, since the journal holds only hashes."""

import base64
import hashlib
import io
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from pytest_aigate.privacy.filter import HIDDEN, Privacy
from pytest_aigate.records.files import SentFile

MOST_THUMBNAILS = 500
_BYTES_FOR_ALL = 12 * 2**20
_LONGEST_SIDES = [1400] * 20 + [320] * (MOST_THUMBNAILS - 20)
"""The images of the most urgent cases are kept large enough to read a scanned page."""
_MOST_PIXELS = 25_000_000
"""Decoding takes four bytes for each. A JPEG is decoded at a smaller size."""
_SHOWN_AS_IT_IS_BYTES = 2**17
_FORMATS = {"image/png": "PNG", "image/jpeg": "JPEG", "image/gif": "GIF", "image/webp": "WEBP"}
_THREADS = 2


class Thumbnails:
    def __init__(self, root: Path, privacy: Privacy) -> None:
        self._root, self._privacy = Path(os.path.realpath(root)), privacy
        self._images: dict[str, list[SentFile]] = {}

    def noting(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Passes on the page's traces. A hidden case's has no path, and so gets no thumbnail."""
        for line in lines:
            if b'"sha256"' in line:
                self._note(line)
            yield line

    def _note(self, line: bytes) -> None:
        try:
            trace = json.loads(line)
            files = map(SentFile.model_validate, trace.get("files", ()))
            self._images[trace["id"]] = [
                each for each in files if each.media_type in _FORMATS and each.path != HIDDEN
            ]
        except ValueError:  # a line that a crash tore
            pass

    def as_json(self, case_ids: Sequence[str]) -> bytes:
        """By hash: the image as a data URL, or why it has none. The first cases come first."""
        if not self._images:
            return b"{}"
        files = {file.sha256: file for name in case_ids for file in self._images.get(name, ())}
        if self._privacy.has_redactors:
            return json.dumps(dict.fromkeys(files, "an image cannot be redacted")).encode()
        found = dict.fromkeys(files, "the page has no room for more")
        wanted, room = list(files.values())[:MOST_THUMBNAILS], _BYTES_FOR_ALL
        with ThreadPoolExecutor(_THREADS) as pool, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd metadata, and of large images
            made = pool.map(self._thumbnail, wanted, _LONGEST_SIDES)
            for file, thumbnail in zip(wanted, made, strict=True):
                if (room := room - len(thumbnail)) < 0:
                    pool.shutdown(cancel_futures=True)
                    break
                found[file.sha256] = thumbnail
        return json.dumps(found).encode()

    def _thumbnail(self, file: SentFile, side: int) -> str:
        if (content := self._content_of(file)) is None:
            return "the project no longer has this file as it was"
        if find_spec("PIL") is None:
            if len(content) > _SHOWN_AS_IT_IS_BYTES:
                return "an image this large needs pip install 'pytest-aigate[images]'"
            return _data_url(file.media_type, content)
        try:
            return _shrunk(content, side)
        except Exception:  # Pillow's decoders raise many kinds
            return "it cannot be decoded"

    def _content_of(self, file: SentFile) -> bytes | None:
        """A journal may come from another machine, so its paths are checked again."""
        try:
            path = Path(os.path.realpath(self._root / file.path))
            if not path.is_relative_to(self._root) or not path.is_file():
                return None
            content = path.read_bytes() if path.stat().st_size == file.size else b""
        except (OSError, ValueError):
            return None
        return content if hashlib.sha256(content).hexdigest() == file.sha256 else None


def _shrunk(content: bytes, side: int) -> str:
    """A JPEG, upright and on white, without the metadata of the original."""
    from PIL import Image, ImageOps

    with Image.open(io.BytesIO(content), formats=list(_FORMATS.values())) as opened:
        opened.draft("RGB", (side, side))
        if opened.width * opened.height > _MOST_PIXELS:
            return "it has too many pixels"
        # Smoothing would copy the whole image first, so most of the way is gone without it.
        opened.thumbnail((4 * side, 4 * side), Image.Resampling.NEAREST, reducing_gap=None)
        image = opened.convert("RGBA")
        image.thumbnail((side, side), Image.Resampling.HAMMING)
        upright = ImageOps.exif_transpose(image) or image
    page = Image.new("RGB", upright.size, "white")
    page.paste(upright, mask=upright)
    page.save(saved := io.BytesIO(), "JPEG", quality=70)
    return _data_url("image/jpeg", saved.getvalue())


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
