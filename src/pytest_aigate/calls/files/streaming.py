"""Writes a JSON body whose files are read and encoded a piece at a time, as it is sent.

Built whole, each request in flight would hold several copies of its files.
"""

import base64
import re
from collections.abc import AsyncIterator, Sequence

from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.util.errors import InfrastructureError

_PIECE_BYTES = 3 * 2**16
"""A multiple of three, so that the pieces' base64 can be joined."""


class StreamedBody:
    def __init__(self, text: str, files: Sequence[Attachment]) -> None:
        """`text` is the JSON, with a marker in the place of each file's data."""
        by_marker = {file.marker(): file for file in files}
        pieces = re.split(f"({'|'.join(map(re.escape, by_marker))})", text)
        self._texts = [each.encode() for each in pieces[::2]]
        self._files = [by_marker[marker] for marker in pieces[1::2]]
        self.size = sum(map(len, self._texts)) + sum(file.base64_size for file in self._files)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for text, file in zip(self._texts, self._files, strict=False):
            yield text
            for offset in range(0, file.size, _PIECE_BYTES):
                yield base64.b64encode(_piece_of(file, offset))
        yield self._texts[-1]


def _piece_of(file: Attachment, offset: int) -> bytes:
    """The file is opened for each piece, since a cancelled request would leave it open."""
    size = min(_PIECE_BYTES, file.size - offset)
    try:
        with file.path.open("rb", buffering=0) as opened:
            opened.seek(offset)
            if len(piece := opened.read(size)) == size:
                return piece
        problem = "became shorter while it was sent"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise InfrastructureError(f"a case's file {problem}", counts_in_error_rate=False)
