"""A judge or a simulator that is a Python function, through which any SDK and any login works."""

import ast
import inspect
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import product
from pathlib import Path

from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.calls.sdk_errors import model_call_error
from pytest_aigate.guest import functions
from pytest_aigate.guest.snapshot import drain
from pytest_aigate.guest.threads import in_thread
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.replies.values import Json
from pytest_aigate.util.errors import CallError, ConfigError
from pytest_aigate.util.text import digest


class JudgeFunction:
    def __init__(
        self, target: str, model: str | None, params: Mapping[str, object], root: Path
    ) -> None:
        """Imports it. Raises ConfigError."""
        self._target, self._params, self._root = target, dict(params), root
        self._function = functions.load(target, str(root))
        try:
            signature = inspect.signature(self._function)
            if model and "model" in signature.parameters:
                self._params.setdefault("model", model)
            signature.bind([], schema={}, **self._params)
        except (TypeError, ValueError) as error:
            raise ConfigError(
                f"{target} cannot be called ({error}); it should take (messages, schema), and may "
                "take model and its `params`"
            ) from None

    def code_hash(self) -> str:
        """Of the function's module, and of the project's modules that it imports, at any depth."""
        defined = inspect.unwrap(getattr(self._function, "func", self._function))
        names = functions.module_of(self._target), defined.__module__
        files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
        return _hash_with_imports(map(Path, filter(None, files)), self._root)

    async def call(self, messages: list[Json], schema: Json, files: Sequence[Attachment]) -> object:
        """What it returns, with any stream read to its end. Raises a CallError or RunStopped."""
        try:
            returned = await in_thread(partial(self._run, messages, schema, files))
            return await functions.finished(returned)
        except (CallError, RunStopped):
            raise
        except Exception as error:
            raise model_call_error(error) from None

    def _run(self, messages: list[Json], schema: Json, files: Sequence[Attachment]) -> object:
        text = json.dumps(messages)
        for file in files:
            text = text.replace(file.marker(), file.base64())
        return drain(self._function(json.loads(text), schema=schema, **deepcopy(self._params)))


def _hash_with_imports(files: Iterable[Path], root: Path) -> str:
    folders = [Path(entry) for entry in sys.path if Path(entry).is_relative_to(root)]
    own_folders = [folder for folder in folders if not folder.name.endswith("-packages")]
    waiting, sources = list(files), {}
    while waiting:
        if (file := waiting.pop()) not in sources and file.is_file():
            sources[file] = file.read_text("utf-8", "replace")
            with suppress(SyntaxError, ValueError):
                waiting += _files_imported(ast.parse(sources[file]), file, own_folders)
    return digest(sorted(sources.values()))


def _files_imported(module: ast.Module, file: Path, folders: list[Path]) -> Iterator[Path]:
    """Every file that an import could mean. The source is read, since some imports run late."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            starts, names = folders, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            starts = list(file.parents)[node.level - 1 : node.level] if node.level else folders
            package = node.module or ""
            names = [package, *(f"{package}.{alias.name}" for alias in node.names)]
        else:
            continue
        for start, name in product(starts, names):
            path = start.joinpath(*name.split("."))
            yield from (path / "__init__.py", Path(f"{path}.py"))
