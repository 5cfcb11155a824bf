"""The files and templates that a promptfoo value can refer to."""

import glob
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.workbench.importers.found import CannotImport
from pytest_aigate.workbench.reading.decoding import Decoder
from pytest_aigate.workbench.reading.documents import Entry, read_documents, shown

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
VARIABLE = re.compile(r"\{\{\s*([A-Za-z_]\w*(?:\.\w+)*)\s*\}\}")
_TEMPLATE_SYNTAX = re.compile(r"\{[{%#]")
_CODE = re.compile(r"\.(?:[cm]?[jt]s|py|rb|sh)(?::[\w.:]+)?$")
_LONGEST_TEXT = 2**24


def is_file(value: object) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def js_text(value: object) -> str:
    """The value as text, as JavaScript's `String` would spell it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and (value == 0 or 1e-4 <= abs(value) < 2**53):
        return str(value).removesuffix(".0")
    raise CannotImport("its value should be text here; write it in quotes")


def number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise CannotImport("a number is missing where one is needed") from None


def fill(template: str, value_of: Callable[[str], str]) -> str:
    """Fill in `{{name}}` and `{{name.field}}`. Any other template is code, and is refused."""
    if not _TEMPLATE_SYNTAX.search(template):
        return template
    if _TEMPLATE_SYNTAX.search(VARIABLE.sub("", template)):
        raise CannotImport("it holds a Nunjucks filter or block; write the text out")
    parts, size = VARIABLE.split(template), 0
    for index in range(1, len(parts), 2):
        parts[index] = value_of(parts[index])
        if (size := size + len(parts[index])) > _LONGEST_TEXT:
            raise CannotImport(f"it expands to over {_LONGEST_TEXT >> 20} MiB")
    return "".join(parts)


def render(template: str, variables: Mapping[str, Any]) -> str:
    def value_of(name: str) -> str:
        value: Any = variables
        for step in name.split("."):
            if not isinstance(value, Mapping) or step not in value:
                raise CannotImport(f"the test has no variable {{{{{name}}}}}")
            value = value[step]
        return js_text(value)

    return fill(template, value_of)


@contextmanager
def only_this_part() -> Iterator[None]:
    """Turn a broken file that the source refers to into a remark, so that the import goes on."""
    try:
        yield
    except ConfigError as error:
        raise CannotImport(str(error)) from None


class Files:
    """Reads the files that a config names. Only the project's: their content gets committed."""

    def __init__(self, source: Path, decoder: Decoder) -> None:
        self.folder, self.decoder = source.parent, decoder
        here = self.folder.resolve()
        repositories = [each for each in here.parents if (each / ".git").exists()]
        self._roots = [here, Path.cwd(), *repositories[:1]]
        self.matching, self.text = cache(self._matching), cache(self._text)
        self.data = cache(self._data)

    def _matching(self, reference: str, folder: Path | None = None) -> list[Path]:
        name, folder = reference.removeprefix(FILE), folder or self.folder
        if _CODE.search(name) or reference.startswith("package:"):
            raise CannotImport(f"{name} is code, which is never run")
        if "://" in name or "{{" in name:
            raise CannotImport(f"{name} is not a plain path; save it beside the config")
        try:
            names = glob.glob(name, root_dir=folder, recursive=True) or [name]
            paths = [folder / each for each in sorted(names) if (folder / each).is_file()]
        except (OSError, ValueError):
            paths = []
        if not paths:
            raise CannotImport(f"the file {name} is absent")
        for path in paths:
            inside = any(path.resolve().is_relative_to(root) for root in self._roots)
            if not inside or path.resolve().name.startswith("."):
                raise CannotImport(f"{shown(path)} is hidden or outside the project; copy it in")
        return paths

    def one(self, reference: str) -> Path:
        path, *others = self.matching(reference)
        if others:
            raise CannotImport(f"{reference} names several files, where one is needed")
        return path

    def _text(self, path: Path) -> str:
        with only_this_part():
            return self.decoder.text(Path(shown(path))).strip()

    def _data(self, path: Path) -> Entry:
        with only_this_part():
            documents = read_documents(path, self.decoder)
        if len(documents) != 1:
            raise CannotImport(f"{shown(path)} should hold one document")
        return documents[0]

    def expected(self, reference: str) -> Any:
        """The value of an assertion."""
        path = self.one(reference)
        if path.suffix in DATA_SUFFIXES:
            return self.data(path).value
        if path.suffix != ".txt":
            raise CannotImport(f"promptfoo reads no value from a {path.suffix} file")
        return self.text(path)
