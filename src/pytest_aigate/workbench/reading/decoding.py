"""Opens a user's file as text. chardet tells the encoding, unless the user has named it."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import MAX_USER_FILE_BYTES
from pytest_aigate.util.text import listed

_BYTES_TO_JUDGE_BY = 4 * 2**20
# JSON should be UTF-8. An encoding of single bytes fits any file, so among those a log in UTF-8
# with one torn line would be read as garbage from end to end.
_OF_JSON = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030", "big5", "cp932")
_UNREADABLE_BYTE = re.compile("[\udc80-\udcff]")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass
class Decoder:
    encoding: str | None = None
    """The value of --encoding."""
    fix: str = "name its encoding with --encoding, or save it as UTF-8"
    used: dict[str, str] = field(default_factory=dict)
    """The encoding in which each file was read."""

    def lines(self, path: Path) -> Iterator[str | ValueError]:
        """Each line, or why it cannot be read. The file may be packed, and `-` is stdin."""
        try:
            with _opened(path) as raw:
                file = io.BufferedReader(raw, _BYTES_TO_JUDGE_BY)
                encoding = self.used[str(path)] = self.encoding or _detected(file.peek(), path)
                text = io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
                for line in iter(partial(text.readline, MAX_USER_FILE_BYTES), ""):
                    if not line.isascii() and _UNREADABLE_BYTE.search(line):
                        yield ValueError(f"not {encoding.upper()}; {self.fix}")
                    else:
                        yield line.removeprefix("\ufeff")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ConfigError(f"{path}: {error}; pack it again with gzip") from None
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}; check the path") from None
        except (UnicodeError, LookupError) as error:
            raise ConfigError(f"{path}: {error}; {self.fix}") from None

    def text(self, path: Path, limit: int = MAX_USER_FILE_BYTES) -> str:
        text = io.StringIO(newline="")
        for number, line in enumerate(self.lines(path), 1):
            if isinstance(line, ValueError):
                raise ConfigError(f"{path}:{number}: {line}")
            text.write(line)
            if text.tell() > limit:
                raise ConfigError(f"{path}: holds over {limit >> 20} MiB; split it")
        return text.getvalue()

    def told(self) -> Iterator[str]:
        for encoding in dict.fromkeys(self.used.values()):
            files = listed([name for name, each in self.used.items() if each == encoding], 3)
            is_sure = self.encoding or encoding.lower().startswith("utf")
            doubt = " That is a guess: if the text is garbled, give --encoding."
            yield f"Read {files} as {encoding.upper()}.{'' if is_sure else doubt}"


def _opened(path: Path) -> Any:
    if str(path) == "-":
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _detected(start: bytes, path: Path) -> str:
    import chardet

    found = chardet.detect(
        start,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=_BYTES_TO_JUDGE_BY,
        include_encodings=_OF_JSON if "json" in suffix_of(path) else None,
        no_match_encoding="utf-8",
    )["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found)


def utf_8_only() -> Decoder:
    """For a command that has no --encoding."""
    return Decoder("utf-8", "save it as UTF-8, which Excel calls 'CSV UTF-8'")
