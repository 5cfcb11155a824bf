"""A local model as gate.toml names it: where its files are, its languages, and how it is run.

Text in any other language is noticed, since the model's verdict on it would be noise.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import JsonValue

from pytest_aigate.calls.resources import Resources
from pytest_aigate.config.settings import Settings
from pytest_aigate.guest.threads import in_thread
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util.errors import ConfigError, EvaluatorError
from pytest_aigate.util.files import read_text
from pytest_aigate.util.models import SomeTexts, Strict, Text
from pytest_aigate.util.text import clip, describe, quoted, suggestion

_LIBRARIES = ("torch", "transformers", "sentence_transformers", "py3langid")
_SAMPLED_BYTES = 2**20


class LocalModel(Strict):
    model: Text
    """Its name on the Hugging Face hub, or its folder, relative to gate.toml."""
    revision: Text | None = None
    """A commit, tag or branch on the hub. By default, the version that is already downloaded."""
    languages: SomeTexts = ["en"]
    """The languages that it knows, as two-letter codes. Text in another is an evaluator error."""
    cache: bool = True
    """Keep its results under .aigate/cache, so that a later run does not work them out again."""

    def files(self, settings: Settings) -> ModelFiles:
        """Raises ConfigError if the model cannot be used."""
        if self.languages != ["en"]:
            _require_libraries()
            require_known_codes(self.languages)
        return _find(self.model, self.revision, settings.root)

    def identity(self, settings: Settings) -> dict[str, JsonValue]:
        """What decides its results."""
        return {"model": self.model, "version": self.files(settings).version}


class ModelFiles(NamedTuple):
    name: str
    """As `from_pretrained` takes it, with `revision`."""
    revision: str | None
    version: str
    """The hub's commit, or a hash of the folder."""
    config: dict[str, Any]


@cache
def _require_libraries() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise ConfigError("a local model needs an extra: pip install 'pytest-aigate[local]'")


@cache
def _find(model: str, revision: str | None, root: Path) -> ModelFiles:
    _require_libraries()
    folder = root / Path(model).expanduser()
    if folder.is_dir():
        if revision:
            raise ConfigError(f"'{model}' is a folder, which has no revision; remove that key")
        config = _read_config(folder / "config.json")
        return ModelFiles(str(folder), None, _folder_hash(folder), config)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        found = try_to_load_from_cache(model, "config.json", revision=revision)
        if not isinstance(found, str):
            found = hf_hub_download(model, "config.json", revision=revision)
    except Exception as error:  # each version of the hub's client has errors of its own
        why = clip(describe(error).splitlines()[0], 200)
        raise ConfigError(
            f"the model '{model}' is not a folder, and the hub did not give it ({why}); "
            "check the name and the network"
        ) from None
    commit = Path(found).parent.name
    return ModelFiles(model, commit, commit, _read_config(Path(found)))


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise ConfigError(f"{path}: not a model's settings; download the model again") from None


def _folder_hash(folder: Path) -> str:
    """Hashes only the two ends and the middle of each file, since training changes all weights."""
    found = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in name.parts):
            size = path.stat().st_size
            found.update(f"{name.as_posix()} {size}".encode())
            with path.open("rb") as file:
                for start in (0, size // 2, max(size - _SAMPLED_BYTES, 0)):
                    file.seek(start)
                    found.update(file.read(_SAMPLED_BYTES))
    return found.hexdigest()[:16]


T = TypeVar("T")

_THREAD = ThreadPoolExecutor(1, "aigate-language")
_NO_LANGUAGE = "zxx"
_ODDS_TO_BE_SURE = 50
# Names and codes are in no language: "São Paulo, Brasil" stands in English text too.
_NOT_A_NAME = r"(?<![\w'’/.@-])[a-zß-ÿ]{2,}(?![\w/@-]|\.\w)|[^\W\d\x00-\u024f]{2}"


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


async def in_the_language_thread(work: Callable[[], T]) -> T:
    """For work that calls `if_foreign`. With a thread for each of a run's claims, hundreds
    would load the identifier at once."""
    return await asyncio.wrap_future(_THREAD.submit(work))


def require_known_codes(codes: Iterable[str]) -> None:
    known = _identifier().nb_classes
    for code in codes:
        if code not in known:
            raise ConfigError(f"languages: '{code}' is not a known code; {suggestion(code, known)}")


@lru_cache(maxsize=4096)
def if_foreign(text: str, known: tuple[str, ...]) -> tuple[str, str] | None:
    """The text and the code of its language, if that is surely none of the known ones."""
    if not re.search(_NOT_A_NAME, text):
        return None
    ranked = _identifier().rank(text)
    likeliest, chance = ranked[0]
    of_the_known = max(each for code, each in ranked if code in known)
    is_sure = likeliest != _NO_LANGUAGE and chance > _ODDS_TO_BE_SURE * of_the_known
    return (text, str(likeliest)) if is_sure else None


def unknown_language(model: str, text: str, code: str) -> EvaluatorError:
    return EvaluatorError(
        f"{model} does not know the language of {quoted(clip(text, 80))}, which seems to be "
        f"'{code}'; choose a model that knows it, and list it under languages",
        retryable=False,
    )


Item = TypeVar("Item")
Result = TypeVar("Result")

_CHARACTERS_IN_A_BATCH = 3000
_WAIT_POLICY = "OMP_WAIT_POLICY"
_LOADING = threading.Lock()


class BatchedModel(Generic[Item, Result]):
    """Gives the items of all cases to the model a batch at a time, off the event loop.

    `load` returns the function that works out a batch. Both run in a thread, and `load` only
    when the first item comes, so a run that is served from the cache never imports torch.
    """

    def __init__(
        self,
        name: str,
        load: Callable[[], Callable[[list[Item]], Sequence[Result]]],
        length: Callable[[Item], int],
        resources: Resources,
    ) -> None:
        self._name, self._load, self._length, self._caller = name, load, length, resources.caller
        self._model: Callable[[list[Item]], Sequence[Result]] | None = None
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._worker: asyncio.Task[None] | None = None
        # Not a daemon, since Python aborts if it exits while a thread is inside torch.
        self._thread = ThreadPoolExecutor(1, "aigate-model")
        resources.closing.callback(self._thread.shutdown, wait=False)

    async def run(self, items: Sequence[Item]) -> list[Result]:
        """Raises RunStopped."""
        loop = asyncio.get_running_loop()
        futures: list[asyncio.Future[Result]] = [loop.create_future() for _ in items]
        self._waiting += zip(items, futures, strict=True)
        if self._worker is None or self._worker.done():
            self._worker = loop.create_task(self._work())
        return await asyncio.gather(*futures)

    async def _work(self) -> None:
        batch: list[tuple[Item, asyncio.Future[Result]]] = []
        try:
            if self._model is None:
                self._model = await in_thread(self._loaded)
            while self._waiting:
                self._caller.raise_if_stopped()
                batch = self._next_batch()
                items = [item for item, _ in batch]
                results = await asyncio.wrap_future(self._thread.submit(self._model, items))
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
        except Exception as error:
            message = f"{self._name} could not be run"
            stop = RunStopped(StopReason.JUDGE_UNAVAILABLE, message, describe(error))
            failed, self._waiting = [*batch, *self._waiting], []
            for _, future in failed:
                if not future.done():
                    future.set_exception(error if isinstance(error, RunStopped) else stop)

    def _loaded(self) -> Callable[[list[Item]], Sequence[Result]]:
        with _LOADING:  # two threads that import transformers at once see half of it
            _import_torch()
            return self._load()

    def _next_batch(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        """The oldest item and those nearest to it in length, since all get the same padding."""
        length = self._length(self._waiting[0][0])
        nearest = sorted(self._waiting, key=lambda each: abs(self._length(each[0]) - length))
        batch = nearest[: max(1, min(_CHARACTERS_IN_A_BATCH // max(length, 1), 256))]
        batch = [each for each in batch if self._length(each[0]) <= 1.25 * length + 40]
        taken = {id(future) for _, future in batch}
        self._waiting = [each for each in self._waiting if id(each[1]) not in taken]
        return batch


def _import_torch() -> None:
    """By default torch's threads spin while they wait for each other. On a machine that is also
    running the releases, that makes a batch several times slower."""
    is_unset = _WAIT_POLICY not in os.environ
    os.environ.setdefault(_WAIT_POLICY, "PASSIVE")
    try:
        import_module("torch")
    finally:
        if is_unset:  # it has been read, and the application's own processes must not inherit it
            os.environ.pop(_WAIT_POLICY, None)
